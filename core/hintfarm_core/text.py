"""Makes a user's text safe to show."""


def plain(text: str, *, lines: bool = False) -> str:
    """Escape control characters, so that a name can neither forge a line nor send commands to a terminal."""
    if text.isprintable():
        return text
    kept = "\n\t" if lines else ""
    return "".join(c if c.isprintable() or c in kept else c.encode("unicode_escape").decode() for c in text)

"""Run luacheck on the store's Redis scripts."""

import re
import subprocess
import sys
from pathlib import Path

from hintfarm_store.schema import CACHE_SCRIPTS, DEFAULT_TIMING, Scripts, jobs_scripts

LUA = Path(__file__).parent.parent / "store" / "hintfarm_store" / "lua"
# Redis embeds Lua 5.1, adds its own globals, and leaves out those that reach the system.
LUACHECK = (
    *("luacheck", "-", "--no-config", "--formatter", "plain", "--codes", "--no-max-line-length"),
    *("--std", "lua51", "--read-globals", "redis", "cmsgpack", "ARGV"),
    *("--not-globals", "dofile", "io", "loadfile", "module", "os", "package", "print", "require"),
)


def source_of(script: str, line: int) -> str:
    """Map a line of an assembled script back to its file."""
    for path in LUA.glob("*.lua"):
        text = path.read_text("utf-8")
        before, found, _ = script.partition(text)
        if found and 0 < (own := line - before.count("\n")) <= text.count("\n"):
            return f"{path}:{own}"
    return "the lines that schema.py adds"


def check(script: str) -> int:
    done = subprocess.run(LUACHECK, input=script, stdout=subprocess.PIPE, text=True)
    print(re.sub(r"(?m)^stdin:(\d+)", lambda match: source_of(script, int(match[1])), done.stdout), end="")
    return done.returncode


def check_parts(scripts: Scripts) -> int:
    """Check that each operation's own script has every definition that it needs."""
    texts = [scripts[name].text for name in re.findall(r"function operations\.(\w+)", scripts.whole)]
    functions = "".join(f"function()\n{text}\nend,\n" for text in texts)
    return subprocess.run(
        [*LUACHECK, "-q", "--only", "11"], input=f"return {{{functions}}}", text=True
    ).returncode


if __name__ == "__main__":
    both = (CACHE_SCRIPTS, jobs_scripts(DEFAULT_TIMING))
    sys.exit(max(max(check(scripts.whole), check_parts(scripts)) for scripts in both))

"""Run luacheck on the store's Redis scripts, assembled as Redis receives them."""

import re
import subprocess
import sys
from pathlib import Path

from hintfarm_store.schema import CACHE_SCRIPT, DEFAULT_TIMING, jobs_script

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


if __name__ == "__main__":
    sys.exit(max(check(script.text) for script in (CACHE_SCRIPT, jobs_script(DEFAULT_TIMING))))

"""Generate the Python stubs from proto/, or with --check fail when the committed ones are stale."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STUBS = ROOT / "core" / "hintfarm_core" / "v1"
# `hintfarm.v1` is the public name of the same modules.
ALIASES = ROOT / "client" / "hintfarm" / "v1"
SERVICE = "hintfarm/v1/farm.proto"
HEADER = '"""Generated from proto/ by scripts/stubs.py."""\n'


def generate() -> dict[Path, str]:
    """Return the text of each generated file by its path."""
    protos = sorted(str(path.relative_to(ROOT / "proto")) for path in (ROOT / "proto").rglob("*.proto"))
    tools = Path(sys.executable).parent
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
    protoc += [f"--plugin={tools / 'protoc-gen-mypy'}", f"--plugin={tools / 'protoc-gen-mypy_grpc'}"]
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([*protoc, f"--python_out={out}", f"--mypy_out=quiet:{out}", *protos], check=True)
        subprocess.run(
            [*protoc, f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}", SERVICE], check=True
        )
        written = {path.name: path.read_text() for path in Path(out, "hintfarm", "v1").iterdir()}
    files = {folder / "__init__.py": HEADER for folder in (STUBS, ALIASES)}
    for name, text in written.items():
        # protoc takes the Python package from the path of the .proto file.
        files[STUBS / name] = text.replace("from hintfarm.v1 import", "from hintfarm_core.v1 import")
        if name.endswith(".py"):
            files[ALIASES / name] = f"{HEADER}\nfrom hintfarm_core.v1.{name.removesuffix('.py')} import *\n"
    return files


def main() -> None:
    fresh = generate()
    committed = {path: path.read_text() for folder in (STUBS, ALIASES) for path in folder.glob("*.py*")}
    stale = sorted(path for path in fresh | committed if fresh.get(path) != committed.get(path))
    if "--check" in sys.argv:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"stale stubs, run scripts/stubs.py: {names}" if stale else 0)
    for path in stale:
        if path in fresh:
            path.write_text(fresh[path])
        else:
            path.unlink()


if __name__ == "__main__":
    main()

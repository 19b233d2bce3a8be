"""Generate the Python stubs from proto/, or with --check fail when the committed ones are stale."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STUBS = ROOT / "client" / "hintfarm" / "v1"
SERVICE = "hintfarm/v1/farm.proto"


def generate() -> dict[str, str]:
    """Return the text of each stub by file name."""
    protos = sorted(str(path.relative_to(ROOT / "proto")) for path in (ROOT / "proto").rglob("*.proto"))
    tools = Path(sys.executable).parent
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
    protoc += [f"--plugin={tools / 'protoc-gen-mypy'}", f"--plugin={tools / 'protoc-gen-mypy_grpc'}"]
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([*protoc, f"--python_out={out}", f"--mypy_out=quiet:{out}", *protos], check=True)
        subprocess.run(
            [*protoc, f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}", SERVICE], check=True
        )
        stubs = {path.name: path.read_text() for path in Path(out, "hintfarm", "v1").iterdir()}
    return stubs | {"__init__.py": '"""Generated from proto/ by scripts/stubs.py."""\n'}


def main() -> None:
    fresh = generate()
    committed = {path.name: path.read_text() for path in STUBS.glob("*.py*")}
    stale = sorted(name for name in fresh | committed if fresh.get(name) != committed.get(name))
    if "--check" in sys.argv:
        sys.exit(f"stale stubs, run scripts/stubs.py: {', '.join(stale)}" if stale else 0)
    STUBS.mkdir(exist_ok=True)
    for name in stale:
        if name in fresh:
            (STUBS / name).write_text(fresh[name])
        else:
            (STUBS / name).unlink()


if __name__ == "__main__":
    main()

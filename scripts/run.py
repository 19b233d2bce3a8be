"""Set a checkout up, then run a command in its environment. Needs only Python.

    python3 scripts/run.py hintfarm ARGUMENTS    the product: locked packages in .venv, and Redis
    python3 scripts/run.py pytest                any other command also gets the tools of the tests

Each part is installed once, and again when its lock file changes.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / "bin"
CONDA = VENV / "conda"
PIP_INSTALL = [BIN / "python", "-m", "pip", "install", "--quiet", "--no-deps"]
# The tests run a worker of the older supported compiler beside the newer.
OLDER_COMPILER, OLDER_VENV = "iree-base-compiler==3.13.0", VENV / "iree-3.13"
# It is not in the lock file, as its builds and what they need differ from one package index to the next.
TORCH = "torch==2.13.0"

# A program that shows a package to be there, and the package.
REDIS = {"redis-server": "redis-server"}
# The emulator decodes with it. Older versions leave some of RDNA's instructions undecoded.
DISASSEMBLER = {"llvm-objdump": "llvm-tools=22"}
DEBIAN_FOR_TESTS = {"chromium": "chromium", "luacheck": "lua-check", "make": "make", "openssl": "openssl"}
# Debian 12's spirv-val does not know cooperative matrices.
CONDA_FOR_TESTS = {
    "docker-compose": "docker-compose",
    **DISASSEMBLER,
    "kustomize": "kustomize",
    "nginx": "nginx",
    "redis-cli": "redis-server",
    **dict.fromkeys(("spirv-as", "spirv-dis", "spirv-val"), "spirv-tools"),
    "weed": "seaweedfs",
}
# A file of each package. Debian 12's lavapipe has no cooperative matrices, and is several times slower.
VULKAN_FOR_TESTS = {
    "lib/libvulkan.so.1": "libvulkan-loader",
    "lib/libvulkan_lvp.so": "mesa-lavapipe=26",
    "lib/libVkLayer_khronos_validation.so": "vulkan-validation-layers",
}


def run(*command: object, cwd: str | None = None) -> None:
    print("set-up:", *command, file=sys.stderr)
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=sys.stderr, stdin=subprocess.DEVNULL)


def packages_of(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": environment}))


def install_python(lock: str) -> None:
    """Install a lock file and this checkout, unless just that was done before."""
    wanted = b"".join((ROOT / name).read_bytes() for name in (lock, "pyproject.toml")) + bytes(ROOT)
    stamp = VENV / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if stamp.exists():
        return
    run(*PIP_INSTALL, "--no-compile", "--require-hashes", "--requirement", ROOT / lock)
    run(*PIP_INSTALL, "--editable", ROOT)
    # pip would do this on one core, and spend a third of the time on code that is never imported.
    # PyTorch also has files that only a later Python can parse.
    left_out = "site-packages/(sympy|torch|.*/tests)/"
    compile_all = [BIN / "python", "-m", "compileall", "-qq", "-j0", "-x", left_out]
    run(*compile_all, packages_of(VENV), *ROOT.glob("*/hintfarm*/"))
    stamp.touch()


def install_older_compiler() -> None:
    """An environment that has its own IREE, and takes every other package from the main one."""
    link = packages_of(OLDER_VENV) / "main.pth"
    if not link.exists():
        venv.create(OLDER_VENV, symlinks=True, clear=True)
        run(*PIP_INSTALL, "--target", link.parent, OLDER_COMPILER)
        link.write_text(f"import site; site.addsitedir({str(packages_of(VENV))!r})\n")


def install_torch() -> None:
    if not (stamp := VENV / f"installed-{TORCH}").exists():
        run(BIN / "python", "-m", "pip", "install", "--quiet", "--no-compile", TORCH)
        stamp.touch()


def missing(packages: dict[str, str]) -> list[str]:
    return [package for program, package in packages.items() if not shutil.which(program)]


def install_from_debian(packages: list[str]) -> bool:
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    if not all(map(shutil.which, [*as_root, "apt-get"])):
        return False
    run(*as_root, "apt-get", "update", "-qq")
    install = ["apt-get", "install", "-qq", "--no-install-recommends"]
    run(*as_root, "env", "DEBIAN_FRONTEND=noninteractive", *install, *packages)
    return True


def unpack_promtool() -> None:
    """conda-forge has none, and to install Debian 12's package of it would start a Prometheus service."""
    if not install_from_debian([]):
        sys.exit("set-up: the tests need promtool")
    with tempfile.TemporaryDirectory() as folder:
        run("apt-get", "download", "-qq", "?or(?exact-name(prometheus),?exact-name(promtool))", cwd=folder)
        for package in Path(folder).glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)
        shutil.move(Path(folder, "usr/bin/promtool"), BIN)


def install_from_conda_forge(packages: dict[str, str]) -> bool:
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if conda:
        verb = "install" if CONDA.exists() else "create"
        options = ["--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
        run(conda, verb, *options, "--prefix", CONDA, *sorted(set(packages.values())))
        for program in packages.keys() - VULKAN_FOR_TESTS.keys():
            (BIN / program).symlink_to(CONDA / "bin" / program)
    return conda is not None


def install_redis() -> None:
    # conda-forge first: it needs no root, and starts no system service.
    if (redis := missing(REDIS)) and not (install_from_conda_forge(REDIS) or install_from_debian(redis)):
        print(
            "set-up: found neither conda nor apt-get; install redis-server to get the cache", file=sys.stderr
        )


def install_for_runs() -> None:
    install_redis()
    if not (BIN / "llvm-objdump").exists():
        install_from_conda_forge(DISASSEMBLER)


def install_for_tests() -> None:
    install_redis()
    if (packages := missing(DEBIAN_FOR_TESTS)) and not install_from_debian(packages):
        sys.exit(f"set-up: the tests need what these Debian packages hold: {' '.join(packages)}")
    if not shutil.which("promtool"):
        unpack_promtool()
    tools = {program: package for program, package in CONDA_FOR_TESTS.items() if not (BIN / program).exists()}
    vulkan = {file: package for file, package in VULKAN_FOR_TESTS.items() if not (CONDA / file).exists()}
    if (tools or vulkan) and not install_from_conda_forge(tools | vulkan):
        packages = " ".join([*missing(tools), *vulkan.values()])
        if packages:
            sys.exit(f"set-up: install micromamba; the tests need these conda-forge packages: {packages}")


def use_test_vulkan() -> None:
    """Point this process's children at conda-forge's loader, driver and validation layer."""
    # The layer needs a newer libstdc++ than NumPy may have loaded, and the loader skips a layer that fails.
    libraries = CONDA / "libstdc++"
    if not libraries.exists():
        libraries.mkdir()
        (libraries / "libstdc++.so.6").symlink_to(CONDA / "lib/libstdc++.so.6")
    os.environ.update(
        LD_LIBRARY_PATH=os.pathsep.join(filter(None, [str(libraries), os.environ.get("LD_LIBRARY_PATH")])),
        IREE_HAL_VULKAN_LIBVULKAN_PATH=str(CONDA / "lib"),
        VK_DRIVER_FILES=str(CONDA / "share/vulkan/icd.d"),
        VK_LAYER_PATH=str(CONDA / "share/vulkan/explicit_layer.d"),
    )


def main() -> None:
    command = sys.argv[1:]
    if not command:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit("hintfarm needs Python 3.11 or later")
    os.environ["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])
    os.environ["HINTFARM_TEST_PYTHON_IREE_3_13"] = str(OLDER_VENV / "bin" / "python")
    if not (BIN / "pip").exists():
        venv.create(VENV, with_pip=True, symlinks=True)
    develop = command[0] != "hintfarm"
    runs = command[1:2] == ["run"] or "--run" in command
    with ThreadPoolExecutor() as beside:
        programs = beside.submit(
            install_for_tests if develop else install_for_runs if runs else install_redis
        )
        install_python("requirements-dev.lock" if develop or runs else "requirements.lock")
        if develop:
            install_older_compiler()
            install_torch()
        programs.result()
    if develop:
        use_test_vulkan()
        # Without bytecode, each process of the tests spends ten seconds on importing PyTorch.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"set-up: that command ended with status {error.returncode}")

"""Install pyfijimorph into ./.venv if necessary, and run it.

python start.py                    the demo, into out-demo
python start.py IMAGES [OPTIONS]   `pyfijimorph run`, into out unless -o says otherwise
python start.py --test [OPTIONS]   the tests
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install_environment(extras: str) -> None:
    """Install the package with `extras`, unless a stamp file shows the same requirements."""
    stamp = ENVIRONMENT / f"installed{extras}.toml"
    requirements = (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == requirements:
        return
    print(f"Installing into {ENVIRONMENT}; this takes a few minutes, once.", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "-e", f".{extras}"], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_bytes(requirements)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before pip can check)
        sys.exit("pyfijimorph needs Python 3.11 or later.")
    if arguments[:1] == ["--test"]:
        install_environment("[test]")
        parallel = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadgroup"]
        return subprocess.call([PYTHON, "-m", "pytest", *parallel, *arguments[1:]], cwd=ROOT)
    install_environment("")
    has_image_argument = arguments and not arguments[0].startswith("-")
    job = ["run", "-o", "out"] if has_image_argument else ["demo"]  # a later -o wins
    return subprocess.call([PYTHON, "-m", "pyfijimorph", *job, *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)

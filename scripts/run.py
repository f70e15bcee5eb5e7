"""Set up an environment in this folder, and run the demo, the tests or the checks in it.

    python scripts/run.py demo [DIR]      install into .venv, then run the demo (in ./demo by default)
    python scripts/run.py test [ARGS...]  install everything into .venv-dev, then run pytest
    python scripts/run.py check           the same environment: ruff, mypy and import-linter

Only Python 3.11 or later is needed beforehand. Installing is skipped while pyproject.toml is unchanged.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTED_TORCH = "torch==2.13.0"


def environment(name, *installs):
    """The folder of an environment's programs, after making it and installing into it if need be."""
    folder, wanted = ROOT / name, (ROOT / "pyproject.toml").read_text("utf-8")
    programs, stamp = folder / ("Scripts" if os.name == "nt" else "bin"), folder / "installed.toml"
    if not (stamp.exists() and stamp.read_text("utf-8") == wanted):
        venv.create(folder, with_pip=True)
        for arguments in installs:
            run(programs / "python", "-m", "pip", "install", "--quiet", *arguments)
        stamp.write_text(wanted, "utf-8")
    return programs


def run(*command, cwd=ROOT, **variables):
    """Run a command, and stop with its status if it fails."""
    if status := subprocess.call(list(map(str, command)), cwd=cwd, env=os.environ | variables):
        sys.exit(status)


def main(task="", *arguments):
    if task == "demo":
        programs = environment(".venv", ["--editable", ".[web]"])
        run(programs / "maldiscope", "demo", *(arguments or ["demo"]), cwd=Path.cwd())
    elif task in ("test", "check"):
        programs = environment(".venv-dev", [TESTED_TORCH], ["--editable", ".[deep,cluster,web,dev]"])
        if task == "test":
            # Each core has a worker of its own.
            threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
            run(programs / "pytest", "-nauto", "--maxprocesses=4", "--dist=loadfile", *arguments, **threads)
        else:
            for check in ("ruff check", "ruff format --check", "mypy", "lint-imports"):
                tool, *options = check.split()
                run(programs / tool, *options)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The program's entry, which sets up its own process."""

import gc
import io
import sys


def run() -> None:
    """Run the command line. Collecting garbage during imports and at exit would take a third of a short command."""
    gc.set_threshold(200_000)
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # Windows writes to a pipe in a code page that lacks many signs
        sys.stdout.reconfigure(errors="backslashreplace")
    from maldiscope.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()

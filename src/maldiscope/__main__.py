"""The program's entry, which sets up its own process."""

import gc


def run() -> None:
    """Run the command line. Collecting garbage during imports and at exit would take a third of a short command."""
    gc.set_threshold(200_000)
    from maldiscope.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()

"""What commands print: results on stdout; progress, notes and errors on stderr."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import typer

from maldiscope.compute import Progress

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_LOG_EVERY_S = 15


def say(text: object, *, err: bool = False) -> None:
    """Print a line. Control characters in a user's text cannot drive the terminal."""
    typer.echo(_CONTROL.sub(" ", str(text)), err=err)


def note(lines: Iterable[object]) -> None:
    """Print what the user should know, apart from the result."""
    for line in lines:
        say(f"Note: {line}", err=True)


def say_some(heading: str, lines: Sequence[object], most: int = 20, total: int = 0) -> None:
    """Print a heading with its count, and the first lines under it."""
    total = total or len(lines)
    if lines:
        say(f"\n{heading} ({total:,}):")
        for line in lines[:most]:
            say(f"  {line}")
        if total > most:
            say(f"  ... and {total - most:,} more; --json lists them all.")


def say_json(payload: Mapping[str, Any]) -> None:
    """Print the one object that --json asks for."""
    from maldiscope.files import plain

    typer.echo(json.dumps(plain(payload), allow_nan=False))


def say_outcome(text: str, payload: Mapping[str, Any], as_json: bool) -> None:
    """Print a short result in words, or as JSON."""
    if as_json:
        say_json(payload)
    else:
        say(text)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, with whole numbers grouped and other numbers to two decimals."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from maldiscope.files import plain

    def cell(value: object) -> Text:
        value = plain(value)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        text = format(value, ",.2f" if isinstance(value, float) else ",") if is_number else value
        return Text(
            _CONTROL.sub(" ", "-" if text is None else str(text)), justify="right" if is_number else "left"
        )

    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(cell, row))
    Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A callback that draws bars with the time left on a terminal, and an occasional line in a log."""
    if not sys.stderr.isatty():
        yield _logged_progress()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
    )
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=Console(stderr=True), transient=True
    ) as shown:
        tasks: dict[str, bars.TaskID] = {}

        def update(task: str, done: int, total: int | None) -> None:
            if task not in tasks:
                tasks[task] = shown.add_task(task, total=total)
            shown.update(tasks[task], completed=done, total=total)
            if done == total:
                shown.remove_task(tasks.pop(task))

        yield update


def _logged_progress() -> Progress:
    started: dict[str, tuple[float, int]] = {}
    last = time.monotonic()

    def update(task: str, done: int, total: int | None) -> None:
        nonlocal last
        now = time.monotonic()
        since, at_first = started.setdefault(task, (now, done))
        if done == total:
            del started[task]  # the task may run again
            return
        if now - last > _LOG_EVERY_S and done > at_first:
            last = now
            left = timedelta(seconds=round((now - since) / (done - at_first) * ((total or 0) - done)))
            say(f"{task}: {done:,}" + (f" of {total:,}, about {left} left" if total else ""), err=True)

    return update

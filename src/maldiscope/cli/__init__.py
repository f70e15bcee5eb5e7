"""The command line: a thin door onto the workflows. Commands import their work when they run."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

import maldiscope
from maldiscope.cli import daily, demo, lab, models, screen, spectra, synth, validate
from maldiscope.cli.output import say
from maldiscope.errors import MaldiscopeError

app = typer.Typer(
    help="Predict antibiotic resistance from MALDI-TOF spectra, and know when not to. For research use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "ingest": lab.ingest,
    "status": lab.status,
    "train": models.train,
    "predict": models.predict,
    "explain": models.explain,
    "validate": validate.validate,
    "screen": screen.screen,
    "watch": daily.watch,
    "monitor": daily.monitor,
    "retrain": daily.retrain,
    "models": daily.models,
    "serve": daily.serve,
    "qc": spectra.qc,
    "bin": spectra.bin_spectra,
    "convert": spectra.convert,
    "export": spectra.export,
    "amend": lab.amend,
    "exclude": lab.exclude,
    "forget": lab.forget,
    "backup": lab.backup,
    "log": lab.log,
}
for name, command in _COMMANDS.items():
    app.command(name, short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.add_typer(synth.app, name="synth")


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version:
        say(f"maldiscope {maldiscope.__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A problem that the user can fix is told without a traceback, and exits with 2."""
    try:
        app(arguments, prog_name="maldiscope")
    except MaldiscopeError as error:
        say(f"Error: {error}", err=True)
        sys.exit(2)
    except OSError as error:
        say(f"Error: {error.filename or 'A file'} cannot be used: {error.strerror or error}.", err=True)
        sys.exit(2)

"""Errors that a user can fix. Each message says where, what, and what to do."""


class MaldiscopeError(Exception):
    """A problem with the request or the data, not with the program."""


class InputError(MaldiscopeError, ValueError):
    """A file or an option cannot be read, or can be read in more than one way."""


class RecipeError(MaldiscopeError, ValueError):
    """Spectra were processed in a way that does not suit what is asked of them."""


class NotEnoughDataError(MaldiscopeError, ValueError):
    """The data lacks something that an analysis needs: isolates, dates, a second site."""


class StoreError(MaldiscopeError):
    """A lab or a model file is missing, damaged, or from a newer version."""


class MissingExtraError(MaldiscopeError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(
            f"{purpose} needs the extra '{extra}'. In the maldiscope folder, run: pip install \".[{extra}]\""
        )

"""The web page and HTTP API: a thin door onto the workflows."""

from collections.abc import Callable, Sequence

from maldiscope.errors import MissingExtraError
from maldiscope.files import PathLike
from maldiscope.lab import Lab


def serve(
    lab: Lab | PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    allowed_hosts: Sequence[str] = (),
    max_upload_mb: int = 200,
    site: str | None = None,
    announce: Callable[[str], object] = lambda text: None,
) -> None:
    """Serve a lab until interrupted. Any address but loopback needs a `token`."""
    try:
        import uvicorn

        from maldiscope.web.app import make_app
        from maldiscope.web.guard import Guard
    except ModuleNotFoundError:
        raise MissingExtraError("serve", "web") from None
    guard = Guard(host, token, tuple(allowed_hosts))
    app = make_app(Lab.open(lab), guard, max_upload_mb << 20, site)
    with guard.listen(port) as socket:
        announce(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/ until Ctrl+C.")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False)).run([socket])

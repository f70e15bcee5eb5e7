"""Who may ask: the address, the host's name, the token, and the origin of a write."""

import hmac
import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request

from maldiscope.errors import InputError

COOKIE = "maldiscope"
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Guard:
    """The rules of one server."""

    host: str = "127.0.0.1"
    token: str | None = None
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.token and (self.allowed_hosts or not _is_loopback(self.host)):
            raise InputError(
                "A page that other computers can reach needs a token. Set MALDISCOPE_TOKEN, or give --token."
            )
        if self.token and len(self.token) < SHORTEST_TOKEN:
            raise InputError(f"The token needs at least {SHORTEST_TOKEN} characters.")

    def listen(self, port: int) -> socket.socket:
        """The listening socket."""
        try:
            return socket.create_server(
                (self.host, port), family=socket.AF_INET6 if ":" in self.host else socket.AF_INET
            )
        except OSError as error:
            raise InputError(
                f"Cannot listen on {self.host}, port {port}: {error.strerror}. Try another --port."
            ) from error

    @property
    def session(self) -> str:
        """What a browser keeps after signing in, in the place of the token itself."""
        return hmac.digest((self.token or "").encode(), b"session", "sha256").hex()

    def is_token(self, given: str) -> bool:
        """Whether this is the token, in a time that tells nothing of it."""
        return bool(self.token) and hmac.compare_digest(given.encode(), (self.token or "").encode())

    def refusal(self, request: Request) -> tuple[int, str] | None:
        """The status and the reason for turning a request away, if it must be."""
        headers = request.headers
        if not self._is_own(headers.get("host", "")):
            return 400, "This server does not answer to that host name. Start it with --allow-host NAME."
        origin, relation = headers.get("origin"), headers.get("sec-fetch-site", "none")
        is_foreign = relation not in ("same-origin", "none") or (
            origin and origin.partition("://")[2] != headers["host"]
        )
        if request.method not in ("GET", "HEAD") and is_foreign:
            return 403, "Writes from other sites are refused."
        if not self.token or request.url.path == "/sign-in":
            return None
        has_session = hmac.compare_digest(request.cookies.get(COOKIE, "").encode(), self.session.encode())
        return (
            None
            if has_session or self.is_token(headers.get("authorization", "").removeprefix("Bearer "))
            else (401, "Give the token.")
        )

    def _is_own(self, host: str) -> bool:
        """A page elsewhere can point a name of its own at this server, so only known names are answered."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if _is_loopback(name) or name in map(str.lower, (self.host, *self.allowed_hosts)):
            return True
        return not _is_loopback(self.host) and (
            _address(name) is not None or name == socket.gethostname().lower()
        )


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    return name == "localhost" or bool((address := _address(name)) and address.is_loopback)

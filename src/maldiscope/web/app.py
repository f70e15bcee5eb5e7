"""The application: the guard, the sign-in, and the two sets of routes behind them."""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from maldiscope.errors import MaldiscopeError, StoreError
from maldiscope.lab import Lab
from maldiscope.reports.page import templates
from maldiscope.web.api import api_routes, limited_body
from maldiscope.web.guard import COOKIE, Guard
from maldiscope.web.pages import page_routes

_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def make_app(
    lab: Lab, guard: Guard | None = None, max_upload_bytes: int = 200 << 20, site: str | None = None
) -> FastAPI:
    """The pages and the API of one lab."""
    rules = guard or Guard()
    # FastAPI's own documentation pages load scripts from elsewhere, so only the schema is served.
    app = FastAPI(
        title="maldiscope",
        description="For research use.",
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )

    def sign_in_page(failed: bool) -> Response:
        return HTMLResponse(templates().get_template("sign-in.html").render(failed=failed), 401)

    @app.middleware("http")
    async def guarded(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        status, reason = rules.refusal(request) or (200, "")
        if status == 401 and not request.url.path.startswith("/api/"):
            response = sign_in_page(failed=False)
        else:
            response = JSONResponse({"detail": reason}, status) if reason else await answer(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.exception_handler(MaldiscopeError)
    def told(request: Request, error: MaldiscopeError) -> Response:
        return JSONResponse({"detail": str(error)}, 503 if isinstance(error, StoreError) else 400)

    @app.post("/sign-in", include_in_schema=False)
    async def sign_in(request: Request) -> Response:
        form = parse_qs(
            b"".join([chunk async for chunk in limited_body(request, 4_096)]).decode(errors="replace")
        )
        if not rules.is_token(form.get("token", [""])[0]):
            return sign_in_page(failed=True)
        response = RedirectResponse("/", 303)
        response.set_cookie(
            COOKIE, rules.session, httponly=True, samesite="strict", secure=request.url.scheme == "https"
        )
        return response

    app.include_router(api_routes(lab, max_upload_bytes, site), prefix="/api")
    app.include_router(page_routes(lab, max_upload_bytes), include_in_schema=False)
    return app

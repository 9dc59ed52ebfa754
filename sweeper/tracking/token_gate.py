"""MLflow's server behind a token, since every user of a machine can reach its loopback.

MLflow loads `create_app` through the entry point `mlflow.app`.
"""

import os
import secrets

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sweeper.tracking.ui import TOKEN_VARIABLE


class TokenGate:
    """Lets in requests with the token. A link's token is swapped for a cookie."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None if scope["type"] == "lifespan" else self._own_answer(HTTPConnection(scope))
        await (answer or self._app)(scope, receive, send)

    def _own_answer(self, request: HTTPConnection) -> Response | None:
        cookie = f"sweeper-token-{request.url.port}"  # browsers share cookies between ports
        if self._is_token(request.query_params.get("token", "")):
            redirect = RedirectResponse("./", status_code=303)  # browsers keep the link's #part
            redirect.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return redirect
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(request.cookies.get(cookie, "")) or self._is_token(bearer):
            return None
        return PlainTextResponse("Open the link that `sweeper ui` printed, with its token.", 403)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self._token.encode())


def create_app() -> ASGIApp:
    """MLflow's web application behind a `TokenGate`."""
    from mlflow.server.fastapi_app import create_fastapi_app

    return TokenGate(create_fastapi_app(), os.environ[TOKEN_VARIABLE])

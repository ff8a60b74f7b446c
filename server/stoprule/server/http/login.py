"""Who may see the pages: a program by its header, and a person by the form and the cookie that it leaves."""

import base64
from urllib.parse import parse_qsl

from aiohttp import web

from stoprule.server.auth.access import EVERYTHING, Grant, Scope
from stoprule.server.auth.tokens import Tokens, bearer, page_pass
from stoprule.server.http.page.renderer import render, signed_in
from stoprule.wire.types.failures import PermissionDeniedError, UnauthenticatedError

_COOKIE, _COOKIE_SECONDS = "stoprule", 30 * 86_400
_LARGEST_FORM = 4_096
_UNKNOWN = "This server does not know that token."
_CANNOT_READ = "That token cannot read experiments."
_ENDED = "This server no longer knows the token that you signed in with."


def viewer(request: web.Request, tokens: Tokens | None) -> Grant:
    if not tokens:
        return EVERYTHING
    kept = tokens.page_grant(request.cookies.get(_COOKIE, ""))
    signed_in.set(bool(kept))
    grant = kept or tokens.grant(_token(request))
    grant.require(Scope.READ)
    return grant


def refusal(request: web.Request, error: UnauthenticatedError | PermissionDeniedError) -> web.Response:
    """A challenge for a Basic login would open the browser's own box, so only a program gets one."""
    mode, known = request.headers.get("Sec-Fetch-Mode"), isinstance(error, PermissionDeniedError)
    if "text/html" in request.headers.get("Accept", "") or mode == "navigate":
        if known:
            return _form(403, _CANNOT_READ)
        return _form(401, _UNKNOWN if _token(request) else _ENDED if _COOKIE in request.cookies else "")
    challenge = {} if known else {"WWW-Authenticate": "Bearer" if mode else 'Basic realm="stoprule"'}
    return web.Response(status=403 if known else 401, text=f"{error}\n", headers=challenge)


async def submit(request: web.Request, tokens: Tokens) -> web.Response:
    """Signs in or out. A form posts to its own page, so the way back is no address that a stranger could choose."""
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        return _form(403, "Another site cannot sign you in or out.")
    if request.content_length is None or request.content_length > _LARGEST_FORM:
        return _form(400, "That is too long to be a token.")
    fields = dict(parse_qsl((await request.read()).decode(errors="replace")))
    back = request.rel_url.raw_path_qs
    reply = web.Response(status=303, headers={"Location": f".{back}", "Cache-Control": "no-store"})
    if "out" in fields:
        reply.del_cookie(_COOKIE, path="")
        return reply
    try:
        tokens.grant(token := fields.get("token", "").strip()).require(Scope.READ)
    except UnauthenticatedError:
        return _form(401, _UNKNOWN)
    except PermissionDeniedError:
        return _form(403, _CANNOT_READ)
    secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
    # With no path, the cookie keeps to the folder that a proxy serves the pages under.
    reply.set_cookie(
        _COOKIE, page_pass(token), max_age=_COOKIE_SECONDS, path="", secure=secure, httponly=True, samesite="Lax"
    )
    return reply


def _form(status: int, problem: str) -> web.Response:
    reply = render("login.html", status, problem=problem)
    if status == 401:
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def _token(request: web.Request) -> str:
    """A bearer token, or a Basic login's password under any user name."""
    scheme, _, login = (authorization := request.headers.get("Authorization", "")).partition(" ")
    try:
        return (
            base64.b64decode(login).decode().partition(":")[2] if scheme.lower() == "basic" else bearer(authorization)
        )
    except ValueError:
        return ""

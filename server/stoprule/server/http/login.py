"""Who may see the pages, and what a visitor who may not is told."""

import base64
from html import escape

from aiohttp import web

from stoprule.server.auth.access import EVERYTHING, Grant, Scope
from stoprule.server.auth.tokens import Tokens, bearer
from stoprule.wire.types.failures import PermissionDeniedError, UnauthenticatedError

_PROMPT = 'Basic realm="stoprule: give a token as the password"'
_AGAIN = "login"
"""In a query, it asks for the login box although the browser has a token."""
_HOW = "In the login box, leave the user name empty and paste a token with the scope “read” as the password."
# It stands alone, because the style sheets need a login too.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title} · stoprule</title>
<link rel="icon" href="data:,">
<body style="font: 1rem/1.5 system-ui, sans-serif; max-width: 34rem; margin: 15vh auto; padding: 0 1rem">
<h1>{title}</h1>
<p>{how} Whoever runs this stoprule server can give you one.</p>
<p><a href="{link}">{action}</a></p>
</body>
</html>
"""
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def viewer(request: web.Request, tokens: Tokens | None) -> Grant:
    grant = tokens.grant(_token(request)) if tokens else EVERYTHING
    grant.require(Scope.READ)
    return grant


def refusal(request: web.Request, error: UnauthenticatedError | PermissionDeniedError) -> web.Response:
    """A browser keeps a login until a 401 challenges it, and then opens its box, even for a page's own fetch."""
    mode, known = request.headers.get("Sec-Fetch-Mode"), isinstance(error, PermissionDeniedError)
    if mode == "navigate" or (not mode and "text/html" in request.headers.get("Accept", "")):
        reply = _page(request, known)
    else:
        reply = web.Response(status=403 if known else 401, text=f"{error}\n")
    if reply.status == 401:
        reply.headers["WWW-Authenticate"] = _PROMPT if mode in (None, "navigate") else "Bearer"
    return reply


def _page(request: web.Request, known: bool) -> web.Response:
    if known:
        title, action = "Your token cannot read experiments", "Log in with another token"
    elif _token(request):
        title, action = "This server does not know your token", "Try again"
    else:
        title, action = "Log in to see the experiments", "Log in"
    link = "?" + request.rel_url.update_query({_AGAIN: "again"}).raw_query_string
    text = _PAGE.format(title=title, how=_HOW, action=action, link=escape(link))
    status = 403 if known and _AGAIN not in request.query else 401
    return web.Response(status=status, text=text, content_type="text/html", headers=_HEADERS)


def _token(request: web.Request) -> str:
    """A bearer token, or a browser's password under any user name."""
    scheme, _, login = (authorization := request.headers.get("Authorization", "")).partition(" ")
    try:
        return (
            base64.b64decode(login).decode().partition(":")[2] if scheme.lower() == "basic" else bearer(authorization)
        )
    except ValueError:
        return ""

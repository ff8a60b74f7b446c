"""Filling in the templates. Everything that goes into one is escaped."""

from urllib.parse import urlencode

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

from stoprule.policies.display.units import number
from stoprule.views import answers, arms, figures, health, history, recommendation, rollouts, scorecard, timing

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache, private",
}


def render(template: str, code: int = 200, **values: object) -> web.Response:
    text = _TEMPLATES.get_template(template).render(values)
    return web.Response(text=text, status=code, content_type="text/html", headers=HEADERS)


def _link(path: str, **query: object) -> str:
    """Links are relative, for a proxy that adds a prefix. A name goes in the query, where "/" and ".." mean nothing."""
    given = {key: value for key, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


_TEMPLATES = Environment(
    loader=PackageLoader("stoprule.server.http.page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    link=_link,
    answers=answers,
    arms=arms,
    health=health,
    history=history,
    rollouts=rollouts,
    scorecard=scorecard,
    timing=timing,
    recommendation=recommendation,
    some=figures.some,
)
_TEMPLATES.filters.update(whole="{:,}".format, figure=number, moment=figures.moment, percent=figures.share)

"""Filling in the templates. Everything that goes into one is escaped."""

from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stoprule.policies.display.units import number
from stoprule.views import (
    answers,
    arms,
    attention,
    figures,
    health,
    history,
    prose,
    recommendation,
    rollouts,
    scorecard,
    segments,
    timing,
)

STATIC = Path(__file__).parent / "static"
signed_in = ContextVar("signed_in", default=False)
"""Whether the viewer came by the form, and so can sign out."""
_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_TAGS = {
    prose.Part.WORDS: Markup("{}"),
    prose.Part.NAME: Markup("<bdi>{}</bdi>"),
    prose.Part.CODE: Markup("<code>{}</code>"),
}
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache, private",
}


def render(template: str, code: int = 200, **values: object) -> web.Response:
    text = _templates(is_file=False).get_template(template).render(values, signed_in=signed_in.get())
    return web.Response(text=text, status=code, content_type="text/html", headers=HEADERS)


def as_file(template: str, **values: object) -> str:
    """The page with its styles inside it, and with no script, link or form."""
    return _templates(is_file=True).get_template(template).render(values, written=datetime.now(UTC))


def _link(path: str, **query: object) -> str:
    """Links are relative, for a proxy that adds a prefix. A name goes in the query, where "/" and ".." mean nothing."""
    given = {key: value for key, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def _prose(text: str, names: Iterable[str]) -> Markup:
    """Each name is isolated, so that one in Hebrew or Arabic cannot reorder the sentence around it."""
    return Markup().join(_TAGS[part].format(piece) for part, piece in prose.parts(text, names))


def _static(name: str) -> Markup:
    return Markup((STATIC / name).read_text(encoding="utf-8"))


@cache
def _templates(*, is_file: bool) -> Environment:
    templates = Environment(
        loader=PackageLoader("stoprule.server.http.page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        is_file=is_file,
        static=_static,
        link=_link,
        answers=answers,
        arms=arms,
        attention=attention,
        health=health,
        history=history,
        rollouts=rollouts,
        scorecard=scorecard,
        segments=segments,
        timing=timing,
        recommendation=recommendation,
        names_in=prose.names_in,
        some=figures.some,
    )
    templates.filters.update(
        whole="{:,}".format, prose=_prose, figure=number, day=figures.day, moment=figures.moment, percent=figures.share
    )
    return templates

"""The page's addresses. Each shows only what the caller's prefix covers."""

import asyncio
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.policies.core.names import quoted
from stoprule.server.auth.access import caller
from stoprule.server.http.page.directory import ATTENTION, Directory
from stoprule.server.http.page.epoch_sample import epoch_sample
from stoprule.server.http.page.history import recent_changes
from stoprule.server.http.page.renderer import HEADERS, STATIC, render
from stoprule.server.http.page.reports import experiment_values
from stoprule.server.runtime.queries import full_status
from stoprule.server.runtime.writer import Writer
from stoprule.wire.types.failures import NotFoundError, PermissionDeniedError, UnavailableError
from stoprule.wire.types.settings import check_name
from stoprule.wire.types.status import State

PAGES = ("/", "/experiment")
_CODES = {InvalidArgumentError: 400, PermissionDeniedError: 403, NotFoundError: 404, UnavailableError: 503}


def page_routes(writer: Writer) -> list[web.RouteDef]:
    directory = Directory(writer)

    async def experiments(request: web.Request) -> web.Response:
        query = {"q": request.query.get("q", ""), "label": request.query.get("label", "")}
        tab, page = _tab(request), _page(request)
        listing = await directory.find(caller.get().prefix, query["q"], query["label"], tab, page)
        return render("experiments.html", listing=listing, tab=tab, query=query, states=State)

    async def experiment(request: web.Request) -> web.Response:
        name, page = request.query.get("name", ""), _page(request)
        check_name(name)
        if not (grant := caller.get()).covers(name):
            raise PermissionDeniedError(f"Your token is only for experiments that start with {quoted(grant.prefix)}.")
        status = await full_status(writer, name, "")
        epochs, recent = await epoch_sample(writer, status), await recent_changes(writer, status)
        values = await asyncio.to_thread(experiment_values, status, epochs, recent, request.query.get("arm", ""), page)
        return await asyncio.to_thread(render, "experiment.html", 200, **values)

    pages = [
        web.get(path, _explaining(handler)) for path, handler in zip(PAGES, (experiments, experiment), strict=True)
    ]
    return pages + [web.get(f"/static/{path.name}", _file(path)) for path in STATIC.iterdir()]


def _explaining(handler: Handler) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except StopruleError as error:
            return render("error.html", _CODES.get(type(error), 500), error=error)

    return handle


def _file(path: Path) -> Handler:
    async def handle(_: web.Request) -> web.StreamResponse:
        return web.FileResponse(path, headers=HEADERS)

    return handle


def _tab(request: web.Request) -> str:
    if (tab := request.query.get("state", "")) not in ("", *State, ATTENTION):
        raise InvalidArgumentError("state", f"must be {', '.join(State)} or {ATTENTION}, not {tab!r}")
    return tab


def _page(request: web.Request) -> int:
    if not (page := request.query.get("page", "1")).isdecimal() or len(page) > 18:
        raise InvalidArgumentError("page", f"must be a page's number, not {page!r}")
    return int(page)

"""What a token with a prefix sees on the HTTP port."""

from stoprule.client import AsyncClient
from tests.support.embedded import SETTINGS, fetch, serving
from tests.support.scraping import scrape

SHOP = {"Authorization": "Bearer token-for-tests-shop"}


async def test_the_page_and_the_series_leave_out_other_experiments(db, tokens):
    async with (
        serving(db, tokens=tokens) as server,
        AsyncClient(server.address, token="token-for-tests-admin") as admin,
    ):
        for name in ("shop_é/mine", "shopXé/secret"):
            await admin.create(name, **SETTINGS)
        seen, (_, listed, _) = await scrape(server, headers=SHOP), await fetch(server, "/", headers=SHOP)
        codes = [
            (await fetch(server, "/experiment", params={"name": name}, headers=SHOP))[0]
            for name in ("shop_é/mine", "shop_é/unknown", "shopXé/secret", "unknown")
        ]
        anonymous = (await fetch(server, "/experiment", params={"name": "shop_é/mine"}))[0]
    assert {sample.labels["experiment"] for sample in seen.capped} == {"shop_é/mine"}
    assert seen.value("stoprule_experiments", state="running") == 1
    assert ("shop_é/mine" in listed, "secret" in listed, "All <span>1<" in listed) == (True, False, True)
    assert (codes, anonymous) == ([200, 404, 403, 403], 401)

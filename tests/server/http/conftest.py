import pytest

from stoprule.client import AsyncClient
from tests.server.auth.conftest import identities  # noqa: F401
from tests.server.http.calling import SHOP
from tests.server.http.page.conftest import chromium  # noqa: F401
from tests.support.embedded import serving


@pytest.fixture
async def api(tmp_path, tokens):
    """A server that has tokens and lists one origin, with a gRPC client that may do everything as `.admin`."""
    async with (
        serving(tmp_path / "store.db", http_api=True, http_origins=(SHOP,), tokens=tokens) as server,
        AsyncClient(server.address, token="token-for-tests-admin") as server.admin,
    ):
        yield server

import pytest

from tests.support.embedded import Clock, serving


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def client(tmp_path, clock):
    """Of a server whose clock the test moves."""
    async with serving(tmp_path / "stoprule.db", clock) as server:
        yield server.client

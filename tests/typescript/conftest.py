import shutil

import pytest

from tests.typescript.node import PACKAGE


@pytest.fixture(scope="session", autouse=True)
def built():
    if not shutil.which("node"):
        pytest.skip("Node is not on PATH")
    sources = [
        *PACKAGE.glob("src/*.ts"),
        *PACKAGE.glob("test/*.ts"),
        *PACKAGE.parents[1].glob("proto/stoprule/v1/*.proto"),
    ]
    entry = PACKAGE / "dist" / "src" / "index.js"
    if not entry.exists() or any(source.stat().st_mtime > entry.stat().st_mtime for source in sources):
        pytest.skip("the TypeScript SDK is not built from today's source: run `make test-typescript`")

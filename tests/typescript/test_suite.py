"""The TypeScript SDK's own tests, against a real server that holds a store of the first release."""

import json
import re
from datetime import timedelta

from stoprule.client import Client
from tests.release.checks import thaw
from tests.release.pins import FOLDER
from tests.support.embedded import SETTINGS
from tests.support.servers import ServerProcess
from tests.typescript.node import PACKAGE, run


def assigned_by_python(server):
    """A sticky store's entries, and the arms that they stand for."""
    hour, entries = timedelta(hours=1), {}
    with Client(server.address, token="token-for-tests-admin") as client:
        local = client.create("shared", **SETTINGS, window=hour, missing=0, lease=hour).local(store=entries)
        return {"entries": entries, "served": {unit: local.assign(unit).arm for unit in range(20)}}


def test_its_tests_pass(tmp_path, tokens):
    thaw(FOLDER / "format-1.db.xz", str(tmp_path / "stoprule.db"), tmp_path)
    with ServerProcess(tmp_path, "--http-api", "--tokens", tokens) as server:
        report = run(
            *("node", "--test", "--test-reporter=tap", *PACKAGE.glob("dist/test/*.test.js")),
            cwd=PACKAGE,
            STOPRULE_URL=f"http://{server.http_address}",
            STOPRULE_SHARED=json.dumps(assigned_by_python(server)),
        )
    assert re.findall(r"^# pass (\d+)", report, re.MULTILINE) == re.findall(
        r"^# tests ([1-9]\d+)", report, re.MULTILINE
    )

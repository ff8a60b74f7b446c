"""What a release exported still verifies."""

import json

import pytest

from tests.release.checks import offline, verified, within
from tests.release.pins import EDGES, FIRST, PINS

CASES = [pytest.param(pin, name, id=f"{pin.name}-{name}") for pin in PINS.values() for name in pin.scenarios]


@pytest.mark.parametrize(("pin", "name"), CASES)
def test_an_export_of_a_release_verifies(pin, name, tmp_path):
    result, scenario = json.loads(pin.exports[name])["result"], pin.scenarios[name]
    assert result["outcome"] == f"OUTCOME_{scenario.outcome.upper()}"
    assert scenario.words in json.dumps(result["certificate"])
    assert within(verified(pin.exports[name], tmp_path), result) == result


@pytest.mark.parametrize("name", EDGES.exports)
def test_an_export_close_to_a_limit_of_the_evidence_verifies(name, tmp_path):
    result = json.loads(EDGES.exports[name])["result"]
    assert within(verified(EDGES.exports[name], tmp_path), result) == result


@pytest.mark.parametrize("name", [name for name in FIRST.scenarios if name.startswith(("alarm", "mismatch", "faded"))])
def test_it_does_not_once_its_warning_is_taken_out(name, tmp_path):
    """A server may add warnings, so only this shows that `verify` still finds the cause of one."""
    export = json.loads(FIRST.exports[name])
    del export["result"]["certificate"]["warnings"]
    (file := tmp_path / "export.json").write_text(json.dumps(export))
    assert "warnings" in offline.error("verify", file)

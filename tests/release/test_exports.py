"""What the release exported still verifies."""

import json

import pytest

from tests.release import pins
from tests.release.checks import offline, verified, within
from tests.release.scenarios import SCENARIOS

EXPORTS = pins.exports()


@pytest.mark.parametrize("name", SCENARIOS)
def test_an_export_of_the_release_verifies(name, tmp_path):
    result, scenario = json.loads(EXPORTS[name])["result"], SCENARIOS[name]
    assert result["outcome"] == f"OUTCOME_{scenario.outcome.upper()}"
    assert scenario.words in json.dumps(result["certificate"])
    assert within(verified(EXPORTS[name], tmp_path), result) == result


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name.startswith(("alarm", "mismatch", "faded"))])
def test_it_does_not_once_its_warning_is_taken_out(name, tmp_path):
    """A server may add warnings, so only this shows that `verify` still finds the cause of one."""
    export = json.loads(EXPORTS[name])
    del export["result"]["certificate"]["warnings"]
    (file := tmp_path / "export.json").write_text(json.dumps(export))
    assert "warnings" in offline.error("verify", file)

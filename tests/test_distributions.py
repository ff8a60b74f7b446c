"""`stoprule-client` is a part of `stoprule`. .ci/install-check installs and runs both."""

import tomllib

from tests.support.docs import ROOT

WHOLE, LIGHT = (tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT, ROOT / "client"))


def test_the_two_agree_on_versions_and_extras():
    assert (LIGHT["version"], LIGHT["requires-python"]) == (WHOLE["version"], WHOLE["requires-python"])
    assert set(LIGHT["dependencies"]) < set(WHOLE["dependencies"])
    assert LIGHT["optional-dependencies"].items() <= WHOLE["optional-dependencies"].items()

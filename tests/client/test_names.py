"""What an experiment may be called."""

import pytest

from stoprule.client import InvalidArgumentError, NotFoundError
from tests.support.embedded import SETTINGS, serving

JOINED = ["\U0001f469\u200d\U0001f4bb", "\u0645\u06cc\u200c\u0631\u0648\u0645"]
UNASSIGNED = "\U0001fae9\U000e0fff"


@pytest.mark.parametrize("ending", [*JOINED, UNASSIGNED, "no\xa0break", "50% off", "a/b.c/..d", "v1..2"])
def test_any_text_is_a_name(client, name, ending):
    client.create(name + ending, **SETTINGS)
    assert client.experiment(name + ending).status().name == name + ending


@pytest.mark.parametrize("control", "\n\t\x1b\x7f\x85\u2028\u202e\u2066")
def test_a_control_character_is_refused(client, control):
    with pytest.raises(InvalidArgumentError, match="name: must hold no control character"):
        client.create(f"a{control}b", **SETTINGS)


@pytest.mark.parametrize("ending", ["#2", "?", "\\b", "%41", "/../b", "/.", " "])
def test_a_new_name_holds_nothing_that_a_url_would_change(client, name, ending):
    with pytest.raises(InvalidArgumentError, match="name: a URL would cut off or change"):
        client.create(name + ending, **SETTINGS)
    with pytest.raises(NotFoundError):
        client.experiment(name + ending)


async def test_an_experiment_that_already_has_such_a_name_is_attached_to_and_used(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("stoprule.server.machine.identity.check_new_name", lambda _: None)
        async with serving(tmp_path / "stoprule.db") as server:
            made = await server.client.create("try #2?", **SETTINGS)
    async with serving(tmp_path / "stoprule.db") as server:
        again = await server.client.create("try #2?", **SETTINGS)
        assert (again.uid, (await again.next()).is_new) == (made.uid, True)

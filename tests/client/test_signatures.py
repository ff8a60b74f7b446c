"""`help` shows each method as its callers see it."""

import dataclasses
import inspect
import pydoc
from typing import get_type_hints

import pytest

from stoprule import policies
from stoprule.client import Assigner, AsyncAssigner, AsyncClient, AsyncExperiment, Client, Experiment, Pull, Settings
from stoprule.client.calls.create_call import OptionalSettings


def arguments(method):
    return dict(list(inspect.signature(method).parameters.items())[1:])


@pytest.mark.parametrize("kind", [Client, AsyncClient, Experiment, AsyncExperiment, Assigner, AsyncAssigner])
def test_no_method_shows_the_plumbing_behind_it(kind):
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_"):
            heading = pydoc.plaintext.document(method).splitlines()[0].removeprefix("async ")
            assert heading.startswith(f"{name}(self"), heading
            assert ".calls.call." not in heading
            assert not [each for each in arguments(method).values() if "variadic" in each.kind.description]


@pytest.mark.parametrize(("client", "handle"), [(Client, Experiment), (AsyncClient, AsyncExperiment)])
def test_create_takes_every_setting_with_its_default(client, handle):
    taken = arguments(client.create)
    assert taken.keys() == {"name", "overrides", "exist_ok", *(field.name for field in dataclasses.fields(Settings))}
    for field in dataclasses.fields(Settings):
        default = inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default
        assert taken[field.name].default == (None if field.default_factory is dict else default), field.name
    assert inspect.signature(client.create).return_annotation is handle
    assert inspect.signature(handle.next).return_annotation is Pull
    assert client.create.__qualname__ == f"{client.__name__}.create"


@pytest.mark.parametrize("client", [Client, AsyncClient])
def test_a_client_shows_its_address_and_not_its_token(client):
    assert repr(client("127.0.0.1:1", token="secret")) == f"<{client.__name__} at 127.0.0.1:1>"


@pytest.mark.parametrize("client", [Client, AsyncClient])
def test_plan_takes_what_the_planner_does(client):
    assert arguments(client.plan) == dict(inspect.signature(policies.plan).parameters)


def test_create_takes_every_setting_with_its_type():
    declared = get_type_hints(Settings)
    for name, hint in get_type_hints(OptionalSettings).items():
        assert hint in (declared[name], declared[name] | None), name


def test_a_misspelt_setting_is_refused_by_name():
    with pytest.raises(TypeError, match="unexpected keyword argument 'max_pull'"):
        Client("127.0.0.1:1").create("one", ["a", "b"], policies.BestArm(), policies.Binary(), max_pull=5)

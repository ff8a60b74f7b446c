"""The reference pages list all that the product has, and nothing else."""

import inspect
from dataclasses import fields
from typing import get_args

import pytest

from stoprule.client import Client, Experiment, Metric, Status
from stoprule.policies.core.faults import Kind
from stoprule.policies.design.goals import Goal
from stoprule.policies.registry import POLICIES
from stoprule.wire.types.status import ArmStatus
from tests.support.docs import ROOT, listed

SETTINGS, SDKS = "docs/settings.md", "docs/sdks.md"


def names(*records):
    return {field.name for record in records for field in fields(record)}


def test_every_setting_is_listed():
    arguments = inspect.signature(Client.create).parameters.keys() - {"self"}
    assert listed(SETTINGS) - listed(SETTINGS, "Policies") == arguments | names(Metric, *get_args(Goal))


def test_every_published_policy_and_option_is_listed():
    options = {option for kind in POLICIES.values() for option in kind.scope.options + kind.scope.unproven}
    assert listed(SETTINGS, "Policies", column=1) == POLICIES.keys() - {"auto", "fixed"} | options


def test_every_method_of_the_sdk_is_listed():
    methods = {name for kind in (Client, Experiment) for name in vars(kind) if not name.startswith("_")}
    assert listed(SDKS, "Python") == methods


def test_the_listed_fields_of_a_status_exist():
    assert {"schedule", "lift"} <= listed(SDKS, "The fields of a status") <= names(Status, ArmStatus)


@pytest.mark.parametrize("page", sorted(path.name for path in ROOT.glob("docs/*.md") if path.name != "README.md"))
def test_the_index_leads_to_every_page(page):
    assert f"]({page})" in (ROOT / "docs" / "README.md").read_text()


def test_every_kind_of_fault_is_listed():
    assert listed("docs/warnings.md", "Faults withhold the answer") == set(Kind)

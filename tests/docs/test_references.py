"""The reference pages list all that the product has, and nothing else."""

import inspect
import re
from dataclasses import fields
from typing import get_args

import pytest

from stoprule.client import Client, Experiment, Metric, Status
from stoprule.policies.design.goals import Goal
from stoprule.wire.types.status import ArmStatus
from tests.support.docs import ROOT


def listed(page):
    """The names that make up the first cells of its tables."""
    cells = re.findall(r"^\| (`[a-z_`, ]+`) \|", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return set(re.findall(r"`([a-z_]+)`", " ".join(cells)))


def names(*records):
    return {field.name for record in records for field in fields(record)}


def test_every_setting_is_listed():
    arguments = inspect.signature(Client.create).parameters.keys() - {"self"}
    assert listed("settings.md") == arguments | names(Metric, *get_args(Goal))


def test_every_method_of_the_sdk_is_listed():
    methods = {name for kind in (Client, Experiment) for name in vars(kind) if not name.startswith("_")}
    assert listed("python.md") - {"stoprule"} == methods  # That one is a distribution.


def test_the_listed_fields_of_a_status_exist():
    assert {"schedule", "lift"} <= listed("status-fields.md") <= names(Status, ArmStatus)


@pytest.mark.parametrize("page", sorted(path.name for path in ROOT.glob("docs/*.md") if path.name != "README.md"))
def test_the_index_leads_to_every_page(page):
    assert f"]({page})" in (ROOT / "docs" / "README.md").read_text()

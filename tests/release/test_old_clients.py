"""The release's client and command line, installed from git history, work against today's server."""

import json

import pytest

from tests.release.programs import PROGRAMS
from tests.support.release import COMMIT, Release, is_in_history

pytestmark = pytest.mark.faults


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if not is_in_history():
        pytest.skip(f"there is no git history that holds the release, commit {COMMIT}")
    return Release.install(tmp_path_factory.mktemp("release"))


def output(run):
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_the_release_can_import_none_of_todays_modules(release):
    found = output(release.python("-c", "import stoprule; print(*stoprule.__path__)"))
    assert found.strip() == str(release.folder / "stoprule")


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_on_the_releases_client_works(release, server, name, program):
    output(release.python("-m", "tests.release.programs", program, server.address, name))


def test_the_releases_command_line_works(release, server, client, name):
    def run(command, *arguments):
        return output(release.stoprule(command, *arguments, "--address", server.address))

    run("create", name, "--arms", "old,new", "--control", "old", "--label", f"test={name}")
    pull = json.loads(run("next", name, "--json"))
    run("report", name, pull["assigned"]["pull_id"], 1)
    assert client.experiment(name).status().observations == 1
    assert name in run("list", "--label", f"test={name}", "--json")
    run("cancel", name)
    assert "cancelled" in run("show", name)
    assert json.loads(run("export", name))["result"]["outcome"] == "OUTCOME_CANCELLED"

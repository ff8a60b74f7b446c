"""Traffic, overrides, aliases and `exist_ok`, from both clients and the command line."""

import pytest

from stoprule.client import AlreadyExistsError, InvalidArgumentError
from stoprule.v1.local_pb2 import LeaseWeightsRequest
from tests.cli.running import Cli

UNITS = [str(unit) for unit in range(300)]


def test_exist_ok_attaches_to_a_finished_experiment_by_its_first_settings(client, name, settings):
    first = client.create(name, **settings, traffic=0.5, overrides={"qa": "good"}, exist_ok=True)
    first.update(traffic=1, overrides={"dev": "bad"})
    status = client.create(name, **settings, traffic=0.5, overrides={"qa": "good"}, exist_ok=True).status()
    assert (status.traffic, status.settings.traffic, status.overrides) == (1, 0.5, {"dev": "bad"})
    first.cancel()
    assert client.create(name, **settings, traffic=0.5, exist_ok=True).uid == first.uid
    with pytest.raises(AlreadyExistsError, match="has finished;"):
        client.create(name, **settings, traffic=0.5)
    with pytest.raises(AlreadyExistsError, match="with other settings"):
        client.create(name, **settings, exist_ok=True)


def test_a_batch_tells_enrolled_overridden_and_excluded_units_apart(client, name, settings):
    experiment = client.create(name, **settings, traffic=0.3, overrides={7: "good"})
    batch = experiment.next_batch(units=UNITS, covariates=range(300))
    assert (batch.overrides, batch.fallback_arm, batch.wait.reason) == ({"7": "good"}, "bad", "excluded")
    assert 60 < len(batch) < 120
    fates = experiment.report_batch(units=UNITS, rewards=[0.0] * 300)
    assert fates == ["accepted" if unit in batch.units else "excluded" for unit in UNITS]


@pytest.mark.parametrize(
    "bad",
    [
        {"traffic": 10},
        {"traffic": "all"},
        {"overrides": {"qa": "ugly"}},
        {"overrides": {"": "good"}},
        {"overrides": ["qa"]},
        {"overrides": dict.fromkeys(range(1_001), "good")},
    ],
)
def test_bad_targeting_is_refused_and_changes_nothing(client, name, settings, bad):
    with pytest.raises(InvalidArgumentError, match=next(iter(bad))):
        client.create(name, **settings, **bad)
    experiment = client.create(name, **settings, overrides={"dev": "bad"})
    with pytest.raises(InvalidArgumentError, match=next(iter(bad))):
        experiment.update(**{"traffic": 0.5, "overrides": {}} | bad)
    assert (experiment.status().traffic, experiment.status().overrides) == (1, {"dev": "bad"})


def test_an_assigner_follows_the_traffic_and_the_overrides(client, name, leased):
    experiment, store = client.create(name, **leased, traffic=0.2, overrides={"qa": "b"}), {}
    local = experiment.local(store=store)

    def enrolled():
        local.flush()
        return {unit: got.arm for unit in UNITS if (got := local.assign(unit)).enrolled}

    early = enrolled()
    assert (local.assign("qa").arm, local.assign("qa").enrolled, len(store)) == ("b", False, len(early))
    experiment.update(traffic=0.6)
    later = enrolled()
    assert early.items() < later.items()
    assert (len(early), len(later)) == pytest.approx((60, 180), abs=30)
    experiment.update(traffic=0, overrides={})
    assert (enrolled(), local.assign("qa").arm) == (later, "a")
    for unit in UNITS:
        local.report(unit, 1)
    local.close()
    assert (experiment.status().pulls, experiment.status().observations) == (len(later),) * 2


def test_an_assigners_alias_keeps_the_arm_and_makes_no_second_pull(client, name, leased):
    experiment = client.create(name, **leased)
    local = experiment.local()
    for unit in UNITS[:20]:
        arm = local.assign(unit).arm
        local.alias(f"account {unit}", unit)
        assert local.assign(f"account {unit}").arm == arm
        local.report(f"account {unit}", 1)
    local.close()
    status = experiment.status()
    assert (status.pulls, status.observations, status.aliases, status.warnings) == (20, 20, 20, ())


def test_a_generated_stub_gets_them_in_its_lease(client, stub, name, leased):
    client.create(name, **leased).update(traffic=0.5, overrides={"qa": "a"})
    lease = stub.LeaseWeights(LeaseWeightsRequest(name=name), timeout=60)
    assert (lease.traffic_bound, dict(lease.overrides)) == (2**31, {"qa": "a"})


def test_the_command_line_sets_them_from_a_file_and_from_flags(server, name, tmp_path):
    cli, file = Cli(server.address), tmp_path / "x.toml"
    file.write_text('arms = ["a", "b"]\ntraffic = 0\nexist_ok = true\noverrides = { qa = "b" }')
    assert cli.json("create", name, "--file", file)["overrides"] == {"qa": "b"}
    assert "serve 'b'" in cli("next --unit qa", name).stderr
    status = cli.json("update --traffic 0.5 --override cWE==b --override dev=a", name)
    assert (status["traffic"], status["overrides"]) == (0.5, {"cWE=": "b", "dev": "a"})
    assert not cli.json("update --override none", name).get("overrides")
    assert cli("alias", name, "cookie", "ann").stdout == "ann\taccepted\n"
    cli("cancel", name)
    cli("create", name, "--file", file)
    cli("create --arms a,b --traffic 0 --override qa=a --exist-ok", name)

"""The published policies through a real server."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stoprule.client import Client
from stoprule.policies import available
from stoprule.policies.registry import POLICIES
from tests.policies.published.scripts import fitting
from tests.server.driving import coins, create, refusal
from tests.support.results import undated
from tests.support.servers import eventually

RATES = {"a": 0.2, "b": 0.75, "c": 0.4}


def settings(policy):
    return fitting(policy) | {"arms": tuple(RATES)}


@pytest.mark.parametrize(("policy", "rates"), [("pseeb", [0.1, 0.8, 0.2]), ("gap-entropy", [0.2, 0.8, 0.4])])
@pytest.mark.faults
def test_sixteen_callers_and_a_restart_reach_the_right_answer(own_server, name, policy, rates):
    rates, reported = dict(zip("abc", rates, strict=True)), []
    with Client(own_server.address) as client:
        experiment = client.create(name, arms=list(rates), **fitting(policy), delta=1e-3, max_pulls=10**5, seed=1)

        def work(seed):
            measure = coins(rates, seed)
            for _, pull in zip(range(5_000), experiment.pulls(), strict=False):
                experiment.report(pull.id, *measure([pull.arm]))
                reported.append(pull.id)

        with ThreadPoolExecutor(16) as pool:
            callers = [pool.submit(work, seed) for seed in range(16)]
            eventually(lambda: len(reported) > 40)
            own_server.kill()
            before = len(reported)
            own_server.start()
        assert [caller.result() for caller in callers] == [None] * 16
        result, status = experiment.wait(0), experiment.status()
    assert (result.arm, result.certificate.policy) == ("b", policy)
    assert status.observations > before + 16, "the restart came too late to show anything"
    assert status.observations + status.late == len(set(reported)) == result.pulls


@pytest.mark.parametrize("policy", available())
def test_the_order_of_reports_changes_nothing(server, name, policy):
    def play(suffix, arrange):
        experiment, measure = create(server, name + suffix, **settings(policy)), coins(RATES)
        served = []
        for _ in range(3):
            batch = experiment.next_batch(40)
            served += batch.arms
            rewards = measure(batch.arms)
            for part in np.array_split(arrange(len(rewards)), 3) if rewards else ():
                experiment.report_batch([batch.ids[i] for i in part], [rewards[i] for i in part])
        return served, undated(experiment.status().result)

    assert play("in order", np.arange) == play("shuffled", np.random.default_rng(0).permutation)


def test_callers_never_wait_for_each_other(server, name):
    for policy in (policy for policy, kind in POLICIES.items() if kind.reads_tapes):
        batch = create(server, name + policy, **settings(policy)).next_batch(500)
        assert (len(batch.ids), set(batch.arms)) == (500, set(RATES)), policy


def test_creation_warns_of_a_hopeless_cost_and_refuses_what_does_not_fit(server, name):
    warnings = create(server, name, **settings("entropy-elimination")).status().warnings
    assert any("real traffic will not finish it" in warning for warning in warnings)
    error = refusal("INVALID_ARGUMENT", create, server, name + "!", policy="pseeb")
    assert "gap-entropy" in error.details()
    unproven = {"policy": "track-and-stop", "options": {"unproven_threshold": 1}}
    assert "only a simulation" in refusal("INVALID_ARGUMENT", create, server, name + "!", **unproven).details()


@pytest.mark.faults
def test_the_brackets_come_from_the_seed_and_survive_a_restart(own_server):
    arms = tuple(map(str, range(50)))
    one, same, other = (
        create(own_server, name, **fitting("pseeb"), arms=arms, seed=seed)
        for name, seed in [("one", 1), ("same", 1), ("other", 2)]
    )

    def play(experiment):
        measure = coins(dict.fromkeys(arms, 0.5))
        return [experiment.play(measure, 30).arms for _ in range(3)]

    assert play(one) == play(same) != play(other)
    later = play(one)
    own_server.restart()
    assert play(same) == later

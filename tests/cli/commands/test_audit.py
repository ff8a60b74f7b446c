"""Exports verify as they are, and fail once they are altered."""

import json
import random
from datetime import timedelta

import pytest

from stoprule.client import BeatsControl, BestArm, Binary, Bounded, Client, Continuous, SubGaussian
from stoprule.policies import available
from tests.cli.running import Cli
from tests.policies.published.scripts import fitting
from tests.support.embedded import Clock, serving

RATES = {"a": 0.1, "b": 0.9}
EVEN = {"a": 1, "b": 1}
SLOW = {"entropy-elimination", "known-complexity"}
"""Policies that need more pulls than a test can afford, and so run into its budget."""


def play(experiment, rounds=1_000):
    rng = random.Random(1)
    for _ in range(rounds):
        if (batch := experiment.next_batch(100)).result:
            break
        experiment.report_batch(batch.ids, [rng.random() < RATES[arm] for arm in batch.arms])
    return experiment


@pytest.fixture
def file(tmp_path):
    return tmp_path / "export.json"


@pytest.fixture
def create(client, name):
    def create(**settings):
        return client.create(
            name, RATES, **{"goal": BeatsControl("a", 0, 0.01), "reward": Binary(), "seed": 1} | settings
        )

    return create


@pytest.fixture
def verified(cli, name, file):
    def verified():
        cli(f"export {name} --output", file)
        result = Cli(None).json("verify", file)
        assert result == cli.json(f"show {name}")["result"]
        return result

    return verified


@pytest.mark.filterwarnings("ignore::stoprule.client.ExperimentWarning")
@pytest.mark.parametrize("policy", available())
def test_every_policy_verifies(create, verified, policy):
    play(create(**fitting(policy, max_pulls=300 if policy in SLOW else 5_000)))
    assert verified()["outcome"] == ("OUTCOME_INCONCLUSIVE" if policy in SLOW else "OUTCOME_ARM")


@pytest.mark.parametrize("reward", [Bounded(1e9, 1e9 + 1), SubGaussian(1), Continuous()])
@pytest.mark.parametrize(("on_mismatch", "outcome"), [(None, "OUTCOME_INCONCLUSIVE"), ("warn", "OUTCOME_NONE")])
def test_aggregates_and_their_sample_ratio_warning_verify(cli, create, verified, file, reward, on_mismatch, outcome):
    experiment = create(reward=reward, goal=BeatsControl("b", tolerance=0.01), on_mismatch=on_mismatch)
    base = reward.low * reward.is_bounded
    seen = {"a": (900, 90), "b": (600, 540)}
    sums = {arm: (n, n * base + wins, n * base**2 + 2 * wins * base + wins) for arm, (n, wins) in seen.items()}
    for day in range(30):
        if experiment.report_aggregate(str(day), weights=EVEN, sums=sums) == "late":
            break
    result = verified()
    assert (result["outcome"], len(result["certificate"]["warnings"])) == (outcome, 1)
    file.write_text(altered(file.read_text(), "result.certificate.warnings", []))
    assert "warnings has 0 items, but recomputing gives 1" in cli.error("verify", file)


def test_pulls_that_count_as_the_worst_verify(create, verified, file):
    experiment = create(window=timedelta(hours=1), missing="worst")
    experiment.expire(experiment.next().id)
    experiment.release(experiment.next().id)
    play(experiment)
    assert verified()["arm"] == "b"
    assert "1" in json.loads(file.read_text())["epochs"][0]["missing"]


def test_every_way_to_end_with_no_answer_verifies(cli, create, verified, file):
    experiment = create()
    cli(f"export {experiment.name} -o", file)
    assert "no result yet" in cli.error("verify", file)
    experiment.cancel()
    assert "cancelled" in verified()["certificate"]["claim"]
    experiment.delete()
    create().retire("b")
    assert "retired" in verified()["certificate"]["claim"]
    cli(f"delete {experiment.name}")
    create(deadline=timedelta(milliseconds=1)).wait()
    assert "deadline" in verified()["certificate"]["claim"]


def test_a_pruned_experiment_still_verifies(cli, create, verified):
    play(experiment := create())
    cli(f"prune {experiment.name}")
    assert verified()["arm"] == "b"
    assert experiment.report(1, 1) == "late"


def test_epochs_follow_the_first_verdict_only_with_a_minimum_duration(cli, create, verified, file):
    play(create(min_duration=timedelta(days=1)), rounds=3).cancel()
    assert verified()["outcome"] == "OUTCOME_CANCELLED"
    record = json.loads(file.read_text())
    del record["settings"]["min_duration"]
    file.write_text(json.dumps(record))
    assert "comes after the stopping rule has fired" in cli.error("verify", file)


@pytest.mark.usefixtures("first_version")
async def test_an_answer_that_faded_during_the_minimum_duration_verifies_only_with_its_warning(tmp_path, file):
    async with serving(tmp_path / "store.db", clock := Clock()) as server:
        goal = BeatsControl("a", tolerance=0.01)
        experiment = await server.client.create(
            "x", RATES, goal, Binary(), min_duration=timedelta(days=1), on_mismatch="warn"
        )
        for day, wins in enumerate([90, 90, 10, 10, 10, 10]):
            await experiment.report_aggregate(str(day), weights=EVEN, sums={"a": (100, 100 - wins), "b": (100, wins)})
        clock.seconds_ahead = 2 * 86_400
        await experiment.next()
        file.write_text(await experiment.export())
    assert Cli(None).json("verify", file)["arm"] == "b"
    for field in ("warnings", "warning_details"):
        file.write_text(altered(file.read_text(), f"result.certificate.{field}", []))
    assert "the evidence faded" in Cli(None).error("verify", file)


@pytest.fixture(scope="module")
def exports(server):
    designs = {
        "auto": {"goal": BeatsControl("a", tolerance=0.01), "reward": Binary()},
        "tape": {"goal": BestArm(), "reward": Binary(), "policy": "lucb", "max_pulls": 5_000},
        "budget": {"goal": BestArm(), "reward": Bounded(0, 100), "max_pulls": 100},
    }
    with Client(server.address) as client:
        return {kind: play(client.create(f"audit-{kind}", RATES, seed=1, **designs[kind])).export() for kind in designs}


def altered(text, path, change):
    record = holder = json.loads(text)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = change(holder[last]) if callable(change) else change
    return json.dumps(record)


@pytest.mark.parametrize(
    ("kind", "path", "change", "message"),
    [
        ("auto", "epochs.1.counts.0", lambda count: int(count) + 1, "of arm 'a'|counts[0].count"),
        ("budget", "epochs.1.counts.0", lambda count: int(count) + 1, "counts[0].count is"),
        ("budget", "epochs.1.means.1", lambda mean: mean + 1e-6, "counts[1].mean is"),
        ("auto", "epochs.1.shares.0", lambda share: share + 0.01, "shares add up to 1.01"),
        ("auto", "epochs.0.shares", [0.45, 0.55], "statistic is|certify nothing|comes after"),
        ("auto", "epochs", lambda epochs: epochs[:-1], "certify nothing"),
        ("auto", "epochs", lambda epochs: epochs + epochs[-1:], "comes after the stopping rule"),
        ("auto", "settings.delta", 0.049, "certificate.delta is 0.05, but recomputing gives 0.049"),
        ("auto", "result.certificate.delta", 0.01, "certificate.delta is 0.01, but recomputing gives 0.05"),
        ("auto", "result.certificate.claim", "'b' is great.", "certificate.claim is \"'b' is great.\""),
        ("budget", "result.certificate.claim", "Nothing is certified: but 'b' is great.", "certificate.claim is"),
        ("auto", "result.arm", "a", "result.arm is 'a', but recomputing gives 'b'"),
        ("auto", "result.outcome", "OUTCOME_CANCELLED", "result.outcome is 'cancelled'"),
        ("budget", "result.outcome", "OUTCOME_NONE", "certify nothing"),
        ("auto", "result.pulls", 3, "result.pulls is 3"),
        ("auto", "result.certificate.guarantee", "GUARANTEE_ASYMPTOTIC", "guarantee is 'asymptotic'"),
        ("auto", "result.certificate.evidence.0.statistic", lambda value: value + 1e-7, "evidence[0].statistic"),
        ("auto", "result.certificate.evidence", [], "evidence has 0 items"),
        ("auto", "result.certificate.assumptions", lambda sentences: sentences[1:], "assumptions[0] is"),
        ("auto", "result.certificate.policy", "fixed", "certificate.policy is 'fixed'"),
        ("auto", "policy_version", 99, "version 99 of the policy"),
        ("auto", "seed", 2, "settings.seed is 1"),
        ("auto", "settings.arms", ["a", "a"], "duplicate"),
        ("auto", "epochs.0.counts.0", -1, "negative"),
        ("auto", "epochs.0.means.0", "NaN", "no such rewards"),
        ("auto", "epochs.0.means.0", 0.123, "no such rewards"),
        ("budget", "epochs.0.means.0", 101, "no such rewards"),
        ("budget", "epochs.0.squares.0", -1, "no such rewards"),
        ("budget", "epochs.0.squares.0", 1e9, "no such rewards"),
        ("auto", "epochs.0.shares", [0, 1], "has pulls but no share"),
        ("auto", "epochs.0.arm_indexes", [0, 2], "names an arm"),
        ("auto", "epochs.0.arm_indexes", [1, 1], "an arm twice"),
        ("auto", "epochs.0.means", [], "differ in length"),
        ("tape", "epochs.0.tape_rewards.0", lambda reward: 1 - reward, "its tape and its sums differ on the mean"),
        ("tape", "epochs.0.tape_rewards.0", 0.5, "does not admit"),
        ("auto", "epochs.0.extra", 1, 'has no field named "extra"'),
    ],
)
def test_an_altered_file_fails_and_says_what_differs(exports, file, kind, path, change, message):
    file.write_text(altered(exports[kind], path, change))
    error = Cli(None).error("verify", file)
    assert any(words in error for words in message.split("|")), error


def test_rounding_and_an_editors_encoding_are_forgiven(exports, file):
    text = altered(exports["auto"], "result.certificate.evidence.0.statistic", lambda value: value * (1 + 1e-12))
    file.write_text(text, encoding="utf-8-sig")
    assert "It does not show that the file holds what really happened" in Cli(None)("verify", file).stdout


@pytest.mark.parametrize("content", [b"", b"{}", b"[1]", b"null", b'{"name": "x', b"\xff\xfe{\0}\0"])
def test_other_files_are_refused(file, content):
    file.write_bytes(content)
    assert any(words in Cli(None).error("verify", file) for words in ("not an export", "not UTF-8"))

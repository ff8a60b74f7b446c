"""A recommendation is two or three sentences, whatever the question, the data and the steering."""

import random
import re
from contextlib import suppress
from datetime import timedelta
from itertools import product

import pytest

from stoprule.client import AboveThreshold, BeatsControl, BestArm, Binary, Metric, NoWorseThan, StopruleError, Sums
from stoprule.views.recommendation import Advice, recommend
from tests.support.driver import Driver

ARMS, DAY = ["old", "new", "bold", "dull", "odd"], timedelta(days=1)
TOP_TWO = BestArm(0.01, count=2)
QUESTIONS = [
    {"goal": BeatsControl("old", tolerance=0.01)},
    {"goal": BeatsControl("old", 0.01, 0.01, count="all")},
    {"goal": NoWorseThan("old", 0.02, 0.01, minimize=True)},
    {"goal": AboveThreshold(0.12, 0.01)},
    {"goal": BestArm(0.01), "guardrail": BeatsControl("old", tolerance=0.01)},
    {"goal": TOP_TWO},
]
REFUND = {"refund": Metric(Binary(), NoWorseThan("old", 0.03, 0.01, minimize=True))}
STEERING = [
    lambda driver: driver.pause(),
    lambda driver: driver.cancel(),
    lambda driver: driver.jump(3 * DAY),
    lambda driver: driver.rollout("new", force=True),
    lambda driver: driver.rollout("new", 0.5, force=True),
    lambda driver: driver.rollout("old"),
]


def states(seed):
    """Those of one made-up experiment: as its cohorts come, after some steering, and after more traffic."""
    rng = random.Random(seed)
    arms, metrics, size = ARMS[: rng.choice([3, 5])], rng.choice([{}, REFUND]), rng.choice([150, 1_500, 4_000])
    weekly, warns = rng.random() < 0.25, rng.random() < 0.5
    settings = {"segments": {"device": ["phone", "desk"]}} if weekly else {"steady": rng.random() < 0.8}
    settings |= {"max_pulls": rng.choice([None, (14 if weekly else 2) * size * len(arms)])}
    settings |= QUESTIONS[seed % len(QUESTIONS)] | ({"on_mismatch": "warn"} if warns else {})
    metrics = {} if settings["goal"] == TOP_TWO else metrics  # That goal takes no guardrail.
    driver = Driver(arms=arms, reward=Binary(), seed=1, metrics=metrics, **settings)
    rates = {arm: rng.choice([0.06, 0.1, 0.14, 0.15, 0.2]) for arm in arms} | {"old": 0.1}
    refunds = {arm: rng.choice([0.02, 0.02, 0.1]) for arm in arms} | {"old": 0.02}
    sizes = dict.fromkeys(arms, size) | ({"new": size // 2} if rng.random() < 0.15 else {})
    on_phones = rates | ({"new": 0.03} if weekly else {})

    def sums(rates):
        return {arm: Sums(sizes[arm], round(sizes[arm] * rates[arm])) for arm in arms}

    yield driver.status()
    for day, device in product(range(7), ["phone", "desk"]) if weekly else [(0, ""), (1, "")]:
        if not driver.result:
            told = (
                {"time": driver.micros - (9 - day) * 86_400_000_000, "segments": {"device": device}} if weekly else {}
            )
            own, further = sums(on_phones if device == "phone" else rates), dict.fromkeys(metrics, sums(refunds))
            driver.report_cohort(f"{day} {device}", dict.fromkeys(arms, 1), own, metrics=further, **told)
        if day == 0 and device != "phone":
            yield driver.status()
    yield driver.status()
    with suppress(StopruleError):
        rng.choice(STEERING)(driver)
    yield driver.status()
    if driver.status().measuring:
        batch, chances = driver.next_batch(600), {"old": 0.4, "new": rng.choice([0.1, 0.4, 0.8])}
        for metric in (*metrics, None):
            rewards = [float(not metric and rng.random() < chances[arm]) for arm in batch.arms]
            driver.report_batch(batch.ids, rewards, metric=metric)
        yield driver.status()


def in_the_first_minutes():
    driver = Driver(arms=ARMS[:2], reward=Binary(), seed=1, **QUESTIONS[0])
    while not driver.result:
        batch = driver.next_for_units([f"{driver.now} {user}" for user in range(100)])
        driver.report_batch(batch.ids, [float(arm == "new") for arm in batch.arms])
        driver.wait(timedelta(seconds=1))
    return driver.status()


@pytest.mark.faults
def test_a_recommendation_is_two_or_three_sentences():
    found = [recommend(status) for seed in range(120) for status in states(seed)]
    found.append(recommend(in_the_first_minutes()))
    for each in found:
        for sentence in filter(None, (each.headline, each.why, each.more)):
            assert re.fullmatch(r"[A-Z'\d]((?!\. ).)+\.", sentence), sentence
            assert len(sentence.split()) <= 50, sentence
        assert each.why
        assert "." not in each.purpose
    assert {each.advice for each in found} == set(Advice)
    said = " ".join(f"{each.headline} {each.reason}" for each in found)
    for words in ("but it does harm", "not shown to be the best", "falls short", "best of the rest", "the budget"):
        assert words in said

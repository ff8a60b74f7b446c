"""What a product manager and an operator come to the page for, in headless Chromium."""

import asyncio
import re
from datetime import timedelta

import numpy as np
import pytest

from stoprule.client import AsyncClient, BeatsControl, Binary, ExperimentWarning
from tests.server.http.page.test_browser import PHONE, address
from tests.server.machine.shop import RATES, SHOP
from tests.support.servers import eventually

USUAL = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.01), "reward": Binary()}
EVEN = {"old": 1, "new": 1}
LOPSIDED = {"old": (5_000, 500), "new": (4_000, 400)}


@pytest.mark.faults
async def test_one_of_300_experiments_is_found_by_name_label_or_need(page, own_server):
    async with AsyncClient(own_server.address) as client:
        made = await asyncio.gather(
            *(
                client.create(f"test-{n}", **USUAL, labels={"team": "Señor & co" if n == 7 else "shop"})
                for n in range(300)
            )
        )
        await made[42].report_aggregate("all", weights=EVEN, sums=LOPSIDED)
    page.server = own_server
    page.open("/", PHONE)
    assert page.fits()
    page.browser.find_element("name", "q").send_keys(" TEST-2 \n")
    eventually(lambda: "of 111" in page.text(".pager"))
    assert page.each(".experiments .name")[0] == "test-2"
    page.open("/?q=señor")
    page.follow(".labels a")
    assert page.each(".experiments .name") == ["test-7"]
    page.open("/?label=team=shop")
    page.follow(".tabs a:nth-child(2)")
    assert (page.each(".experiments .name"), page.text("[aria-current]")) == (["test-42"], "Needs attention 1")


def test_the_wait_is_a_range_of_dates_and_says_which_way_it_leans(page, client, name):
    rates, rng = {"old": 0.10, "new": 0.105, "bold": 0.13}, np.random.default_rng(2)
    experiment = client.create(name, list(rates), USUAL["goal"], Binary(), delta=0.001, seed=1)
    for _ in range(6):
        batch = experiment.next_batch(500)
        experiment.report_batch(batch.ids, rng.random(500) < [rates[arm] for arm in batch.arms])
    page.open(address(name))
    assert re.match(r"Wait until .*\d+ \w{3} 20\d\d.* The forecast leans towards 'bold'", page.text("#advice"))
    assert re.search(r"probably [\d,]+ to [\d,]+ more to come", page.text("#answer"))


def test_rewards_that_wait_for_their_epoch_are_not_called_absent(page, client, name):
    experiment = client.create(name, **USUAL, window=timedelta(days=7), missing=0)
    experiment.report_batch(experiment.next_batch(1_022).ids[::2], [1] * 511)
    page.open(address(name))
    assert "after 7 days, and 511 are pending. Rewards so far: 511." in page.text("#answer")
    assert "no rewards yet" not in page.text("main")


def test_severity_shows_in_words_and_a_cancelled_experiment_has_no_guarantee(page, client, name):
    with pytest.warns(ExperimentWarning):
        experiment = client.create(name, **USUAL | {"goal": BeatsControl("old")})
    experiment.report_aggregate("all", weights=EVEN, sums=LOPSIDED)
    page.open(address(name))
    assert page.each("p.warning strong") == ["Critical:", "Warning:", "Note:"]
    assert "(sample ratio mismatch), so the answer is withheld" in page.text("#advice")
    assert page.text("#advice h2, #advice code") == f"Fix the data first. stoprule cancel {name}"
    experiment.cancel()
    page.open(address(name))
    assert "Guarantee" not in page.text("#certificate")


def test_the_scorecard_and_the_rollout_fit_a_phone(page, client, name):
    def serve():
        batch = experiment.next_batch(1_200)
        for metric, rates in reversed(RATES.items()):
            experiment.report_batch(batch.ids, rng.random(1_200) < [rates[arm] for arm in batch.arms], metric=metric)

    experiment, rng = client.create(name, **SHOP, policy="fixed", after_result="keep"), np.random.default_rng(0)
    serve()
    experiment.rollout("new", holdout=0.5)
    serve()
    page.open(address(name), PHONE)
    assert page.each("#scorecard .test") == ["passed", "passed", "passed", "failed"]
    assert page.each("#rollout tbody .name") == ["old", "new"]
    assert not page.each("#scorecard b")
    assert page.fits()
    experiment.rollout("bold", holdout=0.5, force=True)
    serve()
    page.open(address(name), PHONE)
    assert page.each("#rollout tbody .name") == ["old", "bold", "old", "new"]
    assert page.text("#advice h2, #advice code") == f"Roll back to 'old'. stoprule rollout {name} old"
    assert page.fits()


def test_a_fading_lift_can_be_seen(page, client, name):
    experiment = client.create(name, **USUAL, delta=1e-50)
    for day, hits in enumerate([700, 650, 600, 550, 500]):
        experiment.report_aggregate(str(day), weights=EVEN, sums={"old": (5_000, 500), "new": (5_000, hits)})
    page.open(address(name))
    heights = page.each("#trends circle", "node.getBoundingClientRect().y")
    assert (len(heights), heights) == (5, sorted(set(heights)))
    assert page.each("#trends svg", "node.ariaLabel")[0].startswith("+4.0 (+2.7 to +5.3), then +3.0")


def test_it_shows_provisional_means_and_what_the_covariate_saves(page, client, name):
    early = client.create(name, **USUAL, window=timedelta(days=7), missing=0)
    batch = early.next_batch(400)
    early.report_batch(batch.ids[1:], [arm == "new" for arm in batch.arms[1:]])
    page.open(address(name))
    assert "provisionally 0%" in page.text("#scorecard td")
    assert "no answer rests on it" in page.text("#scorecard .note")

    adjusted, rng = client.create(f"{name}-2", **USUAL), np.random.default_rng(0)
    for _ in range(10):
        chances = rng.choice([0.05, 0.8], 200)
        adjusted.report_batch(adjusted.next_batch(200, covariates=chances).ids, rng.random(200) < chances)
    page.open(address(adjusted.name))
    assert f"{adjusted.status().variance_removed:.0%} on the main reward" in page.text("#scorecard .note")

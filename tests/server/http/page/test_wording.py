"""That the page claims no more than is known, and names the right next step, in headless Chromium."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from stoprule.client import BeatsControl, Binary
from tests.server.http.page.test_browser import address
from tests.server.http.page.test_decisions import EVEN, USUAL
from tests.server.http.page.test_states import GREEN, LEFT, SLIPS

DAY = timedelta(days=1)
WINNING = {"old": (5_000, 500), "new": (5_000, 900)}


@pytest.fixture
def advice(page, name):
    """Opens the page, and gives its headline, its reasons and its command."""

    def advice():
        page.open(address(name))
        assert not re.search(SLIPS, page.text("main"))
        return page.text("#advice h2"), page.each("#advice p")[0], page.text("#advice pre")

    return advice


def test_it_says_ship_only_of_what_the_claim_covers(page, advice, client, name):
    client.create(name, **USUAL).report_aggregate("all", weights=EVEN, sums=WINNING)
    assert advice()[0] == "Ship 'new', if other days are alike."
    client.delete(name)
    people = client.create(name, **USUAL)
    while (batch := people.next_batch(units=range(start := people.status().pulls, start + 200))).result is None:
        people.report_batch(batch.ids, [arm == "new" for arm in batch.arms])
    assert advice()[0] == "'new' qualifies so far, in less than a week."
    assert "Ship" not in page.text("main")


@pytest.mark.parametrize("dated", [False, True])
def test_twelve_daily_cohorts_are_not_called_less_than_a_week(page, advice, client, name, dated):
    experiment = client.create(name, **USUAL, steady=dated)
    for day in range(12):
        time, size = datetime(2024, 1, 1 + day, tzinfo=UTC) if dated else None, 200 if day == 11 else 1
        sums = {"old": (90 * size, 9 * size), "new": (90 * size, 12 * size)}
        experiment.report_aggregate(str(day), weights=EVEN, sums=sums, time=time)
    assert advice()[0].startswith("Ship 'new'")
    assert "less than a week" not in page.text("main")


@pytest.mark.parametrize(
    ("bold", "headline"),
    [((5_000, 700), "Ship 'new'."), ((50, 9), "'new' qualifies, but 'bold' may be better.")],
)
def test_an_arm_that_beats_the_control_is_not_passed_off_as_the_best(advice, client, name, bold, headline):
    sums = {"old": (5_000, 500), "new": (5_000, 725), "bold": bold}
    experiment = client.create(name, **USUAL | {"arms": list(sums)}, steady=True)
    experiment.report_aggregate("all", weights={arm: size for arm, (size, _) in sums.items()}, sums=sums)
    said, reason, _ = advice()
    assert said == headline
    assert re.search("'new' is not shown to be the best, as 'bold' .*ask for the goal BestArm", reason)


def test_each_chance_stays_beside_its_name_in_hebrew_or_arabic(page, advice, client, name):
    sums = {"ישן": (1_000, 100), "חדש": (1_000, 125), "جديد": (1_000, 125)}
    experiment = client.create(name, list(sums), BeatsControl("ישן", tolerance=0.01), Binary(), steady=True, seed=1)
    for day in range(2):
        experiment.report_aggregate(str(day), weights=dict.fromkeys(sums, 1), sums=sums)
    assert re.search(r"\d+% for '(חדש|جديد)' and \d+% for '(חדש|جديد)'", advice()[1])
    page.run("document.querySelector('#advice p').style.whiteSpace = 'nowrap'")
    places = page.each("#advice p:first-of-type bdi", LEFT)
    assert (len(places) >= 3, places) == (True, sorted(places))


def test_a_paused_experiment_with_a_fault_is_to_be_resumed(advice, client, name):
    experiment = client.create(name, **USUAL, window=DAY, missing=0)
    experiment.report_batch(experiment.next_batch(10).ids[:1], [7])
    assert advice()[::2] == ("Fix the data first.", f"stoprule pause {name}")
    experiment.pause()
    assert advice()[::2] == ("Fix the data first.", f"stoprule resume {name}")


def test_one_stuck_pull_is_to_be_expired_by_its_id(advice, client, name):
    experiment = client.create(name, **USUAL)
    stuck, *later = experiment.next_batch(1_200).ids
    experiment.report_batch(later, [0] * len(later))
    assert advice()[::2] == ("Fix the data first.", f"stoprule expire {name} {stuck}")


def test_nothing_is_green_or_passed_under_a_sample_ratio_alarm(page, advice, client, name):
    experiment = client.create(name, **USUAL, on_mismatch="warn")
    experiment.report_aggregate("all", weights=EVEN, sums=WINNING | {"new": (4_000, 900)})
    assert "(sample ratio mismatch), so its figures and its answer may be wrong" in advice()[1]
    assert page.each("#scorecard .test") == ["in doubt"]
    assert not any(page.each("main *", GREEN))
    assert not re.search("passed|risk of a wrong answer|expect about", page.text("main"))


def test_small_numbers_short_windows_and_code_are_written_as_people_would(page, advice, client, name):
    experiment = client.create(name, **USUAL, window=timedelta(seconds=3), missing=0, steady=True)
    experiment.report_aggregate("all", weights=EVEN, sums={"old": (500_000, 50_000), "new": (500_000, 49_999)})
    assert "no arm's lift over 'old' is above +1 point." in advice()[1]
    assert page.text("#scorecard .lift").startswith("0.00 points")
    assert "within 3 seconds of the pull" in page.text("#certificate")

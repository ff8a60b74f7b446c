"""Each state that a manager may find an experiment in, in headless Chromium, as days pass on a manual clock."""

import re
from contextlib import contextmanager

import pytest

from stoprule.client import BeatsControl, Binary, Metric
from tests.cli.running import Cli
from tests.server.http.page.test_browser import address
from tests.support.embedded import serving_in_a_thread
from tests.views import shop

pytestmark = pytest.mark.faults

WIDTHS = 390, 1_280
LIFT = r"\d\.\d points \([-+]\d\.\d to [-+]\d\.\d\) on 'purchase'"
GREEN = "getComputedStyle(node).color === 'rgb(26, 115, 96)'"
LEFT = "node.getBoundingClientRect().x"
SLIPS = r"`|\b0% of|\b0 to [\d,]+ more|-0(\.0+)?(?![.\d])|[-+ ]1 points|0:00:"


@pytest.fixture
def visit(page, tmp_path):
    """Opens a shop's page, and checks what must hold in every state."""

    @contextmanager
    def visit(make):
        (own := make(tmp_path / "shop.db")).client.close()
        with serving_in_a_thread(own.db, own.clock.time_ns) as page.server:
            cli = Cli(page.server.address)
            shown = " ".join(cli("show", "checkout").stdout.split())
            cli("show", "checkout", "--html", str(report := tmp_path / "report.html"))
            page.browser.get(report.as_uri())
            reported = page.text("#advice, #answer, #scorecard, #rollout")
            for width in WIDTHS:
                page.open(address("checkout"), width)
                assert page.fits()
            assert page.text("#advice, #answer, #scorecard, #rollout") == reported
            assert page.text("#advice") in shown.replace("`", "")
            assert not re.search(SLIPS, page.text("main"))
            pulls, *parts = (int(count.replace(",", "")) for count in page.each("#health dd")[:4])
            assert pulls == sum(parts)
            yield

    return visit


def test_the_first_day_has_the_date_of_the_next_look(page, visit):
    with visit(shop.first_day):
        assert page.text("#advice h2") == "Wait for the next look, on 12 Jan 2027."
        assert re.search(r"too early .* has a provisional mean of \d\d(\.\d)?% \(against ", page.text("#advice"))
        assert not page.each("progress")
        page.open("/")
        assert page.text(".standing strong") == "Next look on 12 Jan 2027"


def test_mid_week_it_says_how_it_stands(page, visit):
    with visit(shop.mid_week):
        assert page.text("#advice h2") == "Wait for the next look, on 12 Jan 2027."
        assert re.search(rf"So far 'new' has a lift of \+{LIFT}; 'bold' .* limit on 'refund'", page.text("#advice"))
        assert "more to come" not in page.text("#answer")


def test_a_withheld_answer_shows_no_progress_and_nothing_green(page, visit):
    with visit(shop.withheld):
        assert page.text("#advice h2") == "Fix the data first."
        assert "(late rewards), so the answer is withheld" in page.text("#advice")
        assert page.text(".answer") == "Answer withheld"
        assert (page.each("progress"), page.each("#scorecard .test")) == ([], ["in doubt"])
        assert not any(page.each("main *", GREEN))


def test_an_answer_says_what_to_expect_and_why_the_best_converter_lost(page, visit):
    with visit(shop.answered):
        assert page.text("#advice h2") == "Ship 'new'."
        assert page.each("h1 .badge, #advice h2, .answer", GREEN) == [True] * 3
        expected, refunds = page.text("#scorecard b"), page.each("#scorecard tr:last-child .lift")[-1]
        assert page.each("#advice p")[0] == (
            f"Expect a lift of {expected.removeprefix('expect ')} over 'old' on 'purchase', with 'refund' within"
            " its guardrail. 'bold' looks better on 'purchase', but failed the guardrail on 'refund', with a lift of"
            f" {refunds.partition(' (')[0]} against a limit of +2 points."
        )
        assert page.each("#scorecard thead bdi") == ["purchase", "refund"]
        assert "pulls, and 21,000 are counted." in page.text("#answer")
        assert "1 whole week, from 4 Jan 2027 to 11 Jan 2027" in page.text("#answer")
        assert page.text("#trends h2") == "Lift on purchase over time, in points"
        assert "%" not in page.text("#trends svg")
        assert "Did not convert" in page.each("#health dt")
        assert not re.search("Expired|Rewards|Main reward", page.text("main"))


def test_of_several_arms_none_is_called_the_best(page, visit):
    with visit(shop.several):
        assert page.text("#advice h2") == "Ship 'bold', which looks the best of the 2 that are certified."
        assert page.text(".answer") == "'bold' and 'new'"
        assert "'bold' is not shown to be the best, as 'new' is certified too" in page.text("#advice")


def test_a_rollout_that_helps_leads_with_the_holdouts_lift(page, visit):
    with visit(shop.rolled_out):
        assert re.match(rf"Keep 'new' rolled out. Against the holdout, .* \+{LIFT}, so it helps", page.text("#advice"))
        assert page.text("#rollout .lift") in page.text("#advice")
        assert page.each("section", "node.id")[:3] == ["advice", "rollout", "answer"]
        assert page.each("#scorecard .about, #arms .about") == ["before the rollout"] * 2
        assert all(page.each("#rollout ~ * section, #rollout ~ section", "!!node.querySelector('h2 .about')"))
        assert "Share now" not in page.text("main")
        assert "expect" not in page.text("main").lower()
        assert not any(page.each("section:not(#advice) *", GREEN))


def test_a_rollout_that_harms_is_to_be_rolled_back(page, visit):
    with visit(shop.harmful):
        assert re.match(rf"Roll back to 'old'. A holdout has proved .* -{LIFT}", page.text("#advice"))
        assert not any(page.each("main *", GREEN))
        page.open("/?state=attention")
        assert page.each(".concern") == ["Critical: rollout harms"]


def test_names_that_read_from_right_to_left_keep_their_places(page, client, name):
    arms = ["ישן", "חדש", "جديد"]
    experiment = client.create(name, arms, BeatsControl(arms[0], tolerance=0.01, count="all"), Binary())
    sums = dict(zip(arms, [(9_000, 900), (9_000, 1_800), (9_000, 1_500)], strict=True))
    experiment.report_aggregate("all", weights=dict.fromkeys(arms, 1), sums=sums)
    page.open(address(name))
    bare = page.each(
        "main :not(bdi, title, code, code *)", "[...node.childNodes].map((child) => child.nodeValue).join('')"
    )
    assert not [text for text in bare if any(arm in text for arm in arms)]
    assert page.each(".answer bdi") == ["'חדש'", "'جديد'"]
    assert page.each(".answer bdi", LEFT) == sorted(page.each(".answer bdi", LEFT))


def test_twelve_metrics_keep_their_words_whole_and_in_sight(page, client, name):
    metrics = {f"subscriptions{number}": Metric(Binary()) for number in range(12)}
    client.create(name, ["old", "new"], BeatsControl("old", tolerance=0.01), Binary(), metrics=metrics)
    lines = "{ const range = new Range(); range.selectNodeContents(node); return range.getClientRects().length }"
    for width in (800, *WIDTHS):
        page.open(address(name), width)
        assert max(page.each("#scorecard bdi, #scorecard thead th:first-child", lines)) == 1
        assert page.fits()

"""The status page in headless Chromium."""

import re
from urllib.parse import urlencode

import pytest

from stoprule.client import AboveThreshold, BeatsControl, Binary, Continuous, NoWorseThan
from tests.cli.running import Cli
from tests.server.driving import coins, create
from tests.support.servers import eventually

PHONE = 360
MIDDLE = "node.getBoundingClientRect().x + node.getBoundingClientRect().width / 2"


def address(name):
    return "/experiment?" + urlencode({"name": name})


@pytest.mark.parametrize(
    ("goal", "rates", "bar"),
    [
        (AboveThreshold(0.5, 0.05), {"a": 0.2, "b": 0.8}, "50%"),
        (BeatsControl("a", margin=0.1, minimize=True), {"a": 0.8, "b": 0.2}, "-10 points"),
        (BeatsControl("a", margin=0.25, relative=True), {"a": 0.3, "b": 0.9}, "+25%"),
        (NoWorseThan("a", by=0.2, relative=True, minimize=True), {"a": 0.7, "b": 0.4}, "+20%"),
    ],
)
def test_a_certified_arm_is_drawn_past_the_bar_and_its_evidence_past_the_line(page, server, name, goal, rates, bar):
    result = create(server, name, goal=goal).finish(coins(rates))
    page.open(address(name))
    assert page.text(".answer") == "Yes: b"
    assert result.certificate.claim in page.text("#certificate")
    assert f"The bar, {bar}" in page.text("#arms .legend")
    [line], ends = page.each(".certified line.bar", MIDDLE), page.each(".certified .cap, .certified circle", MIDDLE)
    assert ends
    assert all(end <= line if goal.minimize else end >= line for end in ends)
    [peak], [goal_line] = (
        page.each(part, "node.getBoundingClientRect().y") for part in (".chart .towards_arm", ".chart .bar")
    )
    assert peak <= goal_line
    assert page.each("#traffic polygon") == ["a", "b"]


@pytest.mark.parametrize(
    ("reward", "relative", "sums", "figures"),
    [
        (Binary(), False, [(1000, 100), (1000, 123)], ["10.0%", "12.3%", "+2.3", "Lift, in points"]),
        (Binary(), True, [(9000, 900), (9000, 1107)], ["10.0%", "12.3%", "+23%"]),
        (Continuous(), False, [(2, 2_532_468, 3.3e12), (2, 2e-5, 3e-10)], ["1,266,234", "0.00001"]),
    ],
)
def test_the_page_and_the_command_line_say_the_same(page, server, client, name, reward, relative, sums, figures):
    arms = ('Don\'t miss "Dune"', "a\u00a0b\u3000c\u200bd")
    experiment = client.create(name, arms, BeatsControl(arms[0], relative=relative), reward, max_pulls=10**9)
    experiment.report_aggregate("day", weights=dict.fromkeys(arms, 1), sums=dict(zip(arms, sums, strict=True)))
    page.open(address(name), PHONE)
    shown = " ".join(re.sub("[()`]", "", Cli(server.address)("show", name).stdout).split())
    parts = page.each("#advice h2, #advice code, #answer p:not(.answer), .arms .number, #arms .note")
    assert all(" ".join(re.sub("[()]|It took.*", "", part).split()) in shown for part in parts)
    assert all(figure in page.text("#arms") for figure in figures)
    assert arms[0] in page.text(".question")
    assert page.fits()


def test_names_stay_text_in_the_page_and_the_log(page, server, name):
    winner = "<script>document.title = 'forged'</script>\n<b id=forged>"
    arms = ("=1+1", 'a"b', "é", "</title></svg><img id=forged>", "x" * 256, winner)
    name = f"/{name}/<i id=forged>'\" a=b&c%+"
    create(server, name, arms=arms, labels={"<u id=forged>": "&amp;"}).finish(
        lambda shown: [each == winner for each in shown]
    )
    page.open("/", PHONE)
    assert page.fits()
    page.follow(".experiments a.name")
    assert page.each("h1 .name") == [name]
    assert page.each(".arms .name") == page.each("#traffic polygon") == list(arms)
    assert page.each(".answer .name") == [winner]
    assert not page.each("#forged, main script")
    assert page.fits()
    assert eventually(
        lambda: [line["arm"] for line in server.logs() if line.get("experiment") == name and "arm" in line]
    ) == [winner]


def test_5000_arms_are_ranked_paged_and_searched_on_a_phone(page, server, name):
    experiment = create(server, name, arms=tuple(f"arm-{arm}" for arm in range(5_000)), goal=AboveThreshold(0.5))
    winner = experiment.finish(lambda arms: [arm.endswith("7") for arm in arms], 1_000).arm
    page.open(address(name), PHONE)
    first = page.each(".arms .name")
    assert (len(first), first[0]) == (20, winner)
    assert page.fits()
    assert len(page.each("#traffic polygon")) == 8
    page.follow("a[rel=next]")
    assert "40 of 5,000" in page.text(".pager")
    assert set(first).isdisjoint(page.each(".arms .name"))
    page.open(address(name), PHONE)
    assert page.each("[type=search]", "node.getBoundingClientRect().bottom < innerHeight") == [True]
    page.submit("arm", "ARM-2 ")
    assert page.each("#scorecard .name")[0] == page.each(".arms .name")[0] == "arm-2"
    experiment.delete()


@pytest.mark.faults
def test_it_refreshes_in_place_and_loads_nothing_from_elsewhere(page, server, name):
    experiment = create(server, name)
    experiment.play(coins({"a": 0.5, "b": 0.5}), 100)
    page.open(address(name), PHONE)
    assert page.text(".answer") == "No answer yet"
    page.run("scrollTo(0, document.querySelector('#traffic').offsetTop); window.untouched = true")
    [before] = page.each("#traffic", "node.getBoundingClientRect().y")
    experiment.finish()
    eventually(lambda: page.text(".answer") == "b")
    assert page.run("return window.untouched && scrollY > 0")
    assert page.each("#traffic", "node.getBoundingClientRect().y") == [pytest.approx(before, abs=1)]
    hosts = page.run("return performance.getEntriesByType('resource').map((entry) => new URL(entry.name).host)")
    assert set(hosts) == {server.http_address}

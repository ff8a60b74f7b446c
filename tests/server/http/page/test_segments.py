from datetime import UTC, datetime, timedelta

from stoprule.client import BeatsControl, Binary
from tests.cli.running import Cli
from tests.server.http.page.test_browser import PHONE, address

ODD = "<b>mobile</b> [red]"


def test_the_page_and_the_command_lead_with_harm_and_keep_values_as_text(page, server, client, name):
    segments = {"<i>device": [ODD, "desktop"]}
    experiment = client.create(name, ["old", "new"], BeatsControl("old"), Binary(), segments=segments)
    for day in range(7):
        for value, sums in {ODD: (600, 60, 36), "desktop": (1_900, 190, 260)}.items():
            experiment.report_aggregate(
                f"{day} {value}",
                weights={"old": 1, "new": 1},
                sums={"old": sums[:2], "new": sums[::2]},
                time=datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=day),
                segments={"<i>device": value},
            )
    page.open(address(name), PHONE)
    assert page.text("#advice h2") == "Ship 'new' only if you accept that it harms some users."
    assert page.each(".segments h2 .name, .segments h3 .name") == ["<i>device", ODD, "desktop"]
    assert page.each(".segments .test") == ["harmed"]
    assert page.fits()
    shown = Cli(server.address)("show", name, "--by", "<i>device").stdout
    assert [f"{ODD} (24%)" in shown, "harmed" in shown] == [True, True]
    assert "--by: 'os' is not an attribute" in Cli(server.address).error("show", name, "--by", "os")

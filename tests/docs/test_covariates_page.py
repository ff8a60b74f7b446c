"""The page on covariates tells the truth."""

from tests.cli.running import Cli
from tests.support.docs import command_lines, promised_lines, run_page

PAGE = "docs/covariates.md"


def test_it_prints_what_its_comments_say_and_its_export_verifies(server, client, tmp_path):
    assert run_page(PAGE, server).splitlines() == promised_lines(PAGE)
    stoprule, export = Cli(server.address), tmp_path / "renewal.json"
    aggregate, plan = (stoprule(line).stdout for line in command_lines(PAGE))
    assert "accepted" in aggregate
    assert "without a covariate" in plan
    assert client.experiment("warehouse").status().variance_removed > 0.15
    export.write_text(client.experiment("renewal").export())
    assert stoprule("verify", export).stdout.startswith("Verified")
    client.delete("renewal")
    client.delete("warehouse")

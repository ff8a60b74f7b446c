"""The page on covariates tells the truth."""

import re

from tests.cli.running import Cli
from tests.support.docs import code_blocks, command_lines, run_page

PAGE = "docs/covariates.md"


def test_it_prints_what_its_comments_say_and_its_export_verifies(server, client, tmp_path):
    promised = re.findall(r"^print\(.*\)  # (.*)$", "\n".join(code_blocks(PAGE)), re.MULTILINE)
    assert run_page(PAGE, server).splitlines() == promised
    stoprule, export = Cli(server.address), tmp_path / "renewal.json"
    aggregate, plan = (stoprule(line).stdout for line in command_lines(PAGE))
    assert "accepted" in aggregate
    assert "without a covariate" in plan
    assert client.experiment("warehouse").status().variance_removed > 0.15
    export.write_text(client.experiment("renewal").export())
    assert stoprule("verify", export).stdout.startswith("Verified")
    client.delete("renewal")
    client.delete("warehouse")

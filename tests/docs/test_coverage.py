"""No page has an example that no test runs. What guards users' programs is that the examples go on running."""

import re

import pytest

from tests.support.docs import ROOT, code_blocks

PAGES = sorted(
    str(path.relative_to(ROOT)) for glob in ("README.md", "docs/**/*.md", "examples/*/*.md") for path in ROOT.glob(glob)
)
LANGUAGES = ("python", "py", "bash", "ts", "go", "toml", "promql")
RUN_BY = {
    "README.md": {"python": "docs/test_guides.py"},
    "docs/analyze.md": {"bash python": "analysis/test_layouts.py"},
    "docs/api.md": {"bash": "docs/test_api.py"},
    "docs/architecture.md": {"python": "docs/test_pages.py"},
    "docs/benchmarks.md": {"bash": "docs/test_evidence_pages.py"},
    "docs/cli.md": {"bash toml": "docs/test_cli.py"},
    "docs/deciding.md": {"python": "docs/test_guides.py"},
    "docs/integration.md": {"python": "docs/test_guides.py"},
    "docs/local-assignment.md": {"python": "docs/test_guides.py", "py": "client/local/test_redis.py"},
    "docs/metrics.md": {"python": "docs/test_guides.py"},
    "docs/monitoring.md": {"promql": "deploy/test_monitoring.py", "python": "server/webhooks/test_sender.py"},
    "docs/notebook.md": {"python": "docs/test_guides.py"},
    "docs/operations.md": {"bash toml python": "server/auth/test_manual.py"},
    "docs/planning.md": {"python bash": "docs/test_pages.py"},
    "docs/sdks.md": {"ts": "typescript/test_package.py"},
    "docs/segments.md": {"python bash": "docs/test_guides.py"},
    "docs/several-arms.md": {"python bash": "docs/test_guides.py"},
    "docs/targeting.md": {"python": "docs/test_guides.py"},
    "docs/tutorial.md": {"python bash": "docs/test_tutorial.py"},
    "docs/user-data.md": {"bash": "docs/test_user_data.py"},
    "examples/canary/README.md": {"bash": "docs/test_canary_page.py"},
    "examples/workers/README.md": {"bash": "examples/test_workers.py"},
}
"""For each page, the test that runs its examples in each language."""


def only_runs_make(block):
    """Those commands are checked below, since some take hours."""
    return all(line.startswith("make ") for line in block.splitlines())


@pytest.mark.parametrize("page", sorted({*PAGES, *RUN_BY}))
def test_a_test_runs_the_examples_of_each_page(page):
    shown = {language for language in LANGUAGES if not all(map(only_runs_make, code_blocks(page, language)))}
    tests = RUN_BY.get(page, {})
    assert shown == set(" ".join(tests).split()), "write a test that runs the page's examples, and list it in RUN_BY"
    assert [test for test in tests.values() if not (ROOT / "tests" / test).exists()] == []


def test_every_target_of_make_that_a_page_names_exists():
    text = "\n".join((ROOT / page).read_text() for page in PAGES)
    named = {
        target
        for page in PAGES
        for target in re.findall(r"^make ([\w-]+)", "".join(code_blocks(page, "bash")), re.MULTILINE)
    }
    named |= set(re.findall(r"`make ([\w-]+)", text))
    assert "test" in named
    assert named <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))

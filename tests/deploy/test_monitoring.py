"""The alerts and the dashboard, against a real Prometheus that scrapes two replicas."""

import asyncio
import json
import math
import re
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import aiohttp
import pytest
import yaml

from stoprule.client import BeatsControl, Binary, Metric, NoWorseThan
from tests.support.docs import ROOT, code_blocks
from tests.support.embedded import SETTINGS, serving, soon
from tests.support.ports import reserved_port
from tests.support.receivers import receiving

PROMETHEUS, GRAFANA = ROOT / "deploy" / "prometheus", ROOT / "deploy" / "grafana"
CONFIG = (PROMETHEUS / "prometheus.yml").read_text()
RULES = [rule for group in yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((GRAFANA / "dashboards" / "stoprule.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
ARMS = ["a", "<script>", "=1+1", 'a"b\\', "é", "line\r\nbreak"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@asynccontextmanager
async def prometheus(folder, servers):
    """Runs the shipped configuration with these targets, and gives a function that makes a query."""
    config = yaml.safe_load(CONFIG)
    config["global"]["scrape_interval"] = "1s"
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [server.http_address for server in servers]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(PROMETHEUS / "alerts.yml", folder)
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]

    async def query(expression):
        for variable, value in {"$job": "stoprule", "$experiment": ".+", "$__rate_interval": "1m"}.items():
            expression = expression.replace(variable, value)
        with suppress(aiohttp.ClientError):  # It is still starting.
            async with aiohttp.request("GET", f"http://{address}/api/v1/query", params={"query": expression}) as reply:
                answer = await reply.json()
            assert answer["status"] == "success", (expression, answer)
            return [(row["metric"], float(row["value"][1])) for row in answer["data"]["result"]]
        return []

    with reserved_port() as port:
        address = f"127.0.0.1:{port}"
        with subprocess.Popen([program("prometheus"), *flags, f"--web.listen-address={address}"]) as process:
            try:
                yield query
            finally:
                process.kill()


def test_promtool_accepts_the_configuration_and_passes_the_tests_of_the_rules():
    for arguments in (("check", "config", "prometheus.yml"), ("test", "rules", "alerts.test.yml")):
        run = subprocess.run([program("promtool"), *arguments], cwd=PROMETHEUS, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr


def test_every_alert_is_tested_and_is_in_the_manual():
    for path in (PROMETHEUS / "alerts.test.yml", ROOT / "docs" / "monitoring.md"):
        assert set(re.findall(r"Stoprule[A-Z]\w+", path.read_text())) == {rule["alert"] for rule in RULES}


def test_the_files_fit_the_compose_services():
    services = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text())["services"]
    [source] = yaml.safe_load((GRAFANA / "provisioning/datasources/prometheus.yml").read_text())["datasources"]
    [provider] = yaml.safe_load((GRAFANA / "provisioning/dashboards/stoprule.yml").read_text())["providers"]
    [target] = yaml.safe_load(CONFIG)["scrape_configs"][0]["static_configs"][0]["targets"]
    for host, port in (address.split(":") for address in (target, urlsplit(source["url"]).netloc)):
        assert any(published.endswith(f":{port}") for published in services[host]["ports"])
    assert f"./grafana/dashboards:{provider['options']['path']}:ro" in services["grafana"]["volumes"]
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"] if "targets" in panel} == {source["uid"]}


@pytest.mark.filterwarnings("ignore:.*may never end")  # That gives the series of warnings a sample.
@pytest.mark.faults
async def test_every_query_has_data_and_two_replicas_count_once(postgres, tmp_path):
    url = postgres.new_database()
    async with (
        receiving() as receiver,
        serving(url, **receiver.config) as first,
        serving(url, **receiver.config) as second,
        prometheus(tmp_path, [first, second]) as query,
    ):
        settings = SETTINGS | {"arms": ARMS, "goal": BeatsControl("a", margin=0.01), "max_pulls": None}
        settings["metrics"] = {"refund": Metric(Binary(), NoWorseThan("a", by=0.01, minimize=True))}
        handles = [await server.client.create('shop/"é"', **settings) for server in (first, second)]
        await soon(lambda: query("count(stoprule_experiment_info) == 2"))
        for handle in handles:
            batch = await handle.next_batch(300)
            await handle.report_batch(batch.ids, [place % 2 for place in range(300)], metric="refund")
            await handle.report_batch(batch.ids, [place % 2 for place in range(300)])
        await handles[0].next_batch(7)
        status = await handles[1].status()
        # Each replica is scraped at its own moment, and reads its counters a little before the store.
        await soon(lambda: query("count(stoprule_experiment_pending == 7) == 2 and sum(stoprule_pulls_total) >= 607"))

        for expression in QUERIES + code_blocks("docs/monitoring.md", "promql"):
            assert any(math.isfinite(value) for _, value in await query(expression)), expression
        used = [rule["expr"] for rule in RULES] + [variable["query"] for variable in DASHBOARD["templating"]["list"]]
        for selector in set(re.findall(r"(?:stoprule|grpc_server)_\w+", " ".join(used))):
            assert await query(selector), selector

        async def shown(series, label):
            [expression] = [each for each in QUERIES if f"{series}{{" in each]
            return {labels[label]: value for labels, value in await query(expression)}

        assert await shown("stoprule_experiment_pending", "experiment") == {status.name: 7}
        assert await shown("stoprule_experiments", "state") == {"running": 1, "paused": 0, "finished": 0}
        assert await shown("stoprule_arm_share", "arm") == {arm.arm: arm.share for arm in status.arms}
        assert await query("sum(stoprule_pulls_total)") == [({}, 607)]
        stored = [each for each in QUERIES if re.search("stoprule_(experiment|arm)", each)]
        for expression in stored:
            if "rate(" not in expression:  # The replicas are scraped at different moments, so rates differ a little.
                alone = expression.replace("{", f'{{instance="{first.http_address}", ')
                both, one = await asyncio.gather(query(expression), query(alone))
                assert sorted(map(str, both)) == sorted(map(str, one)), expression
            assert expression.startswith(("max", "min"))

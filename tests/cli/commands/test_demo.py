import os
import re
import signal
import subprocess
import sys
import urllib.request

import pytest

from tests.support.servers import stoprule


@pytest.mark.faults
def test_the_demo_certifies_six_answers_and_leaves_nothing_behind(tmp_path):
    run = stoprule("demo", cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path), "COLUMNS": "300"})
    assert (run.returncode, run.stderr) == (0, "")
    qualified, none, best = re.findall(r"^Answer: (.+), after [\d,]+ pulls", run.stdout, re.MULTILINE)
    assert qualified in ("headline D", "headline E")
    assert (none, best) == ("None", "headline E")
    assert len(re.findall(r"^Certificate: \S", run.stdout, re.MULTILINE)) == 6
    assert "Ship 'one-click'." in run.stdout
    assert re.search(r"countdown .* passed +failed", run.stdout)
    assert re.search(r"carousel .* failed +passed", run.stdout)
    weekend = re.search(r"Monday morning: plain (.+)%, sale (.+)%\. No answer yet.*\n.*\nShip nothing", run.stdout)
    assert float(weekend[2]) > float(weekend[1]) + 3
    [several] = re.findall(r"^Answer: ('.+)", run.stdout, re.MULTILINE)
    assert set(re.findall("'(.+?)'", several)) == {"question", "first-name", "short"}
    assert len(re.findall(r"^Certificate: .* whole weeks? from", run.stdout, re.MULTILINE)) == 3
    assert all(words in run.stdout for words in ("resampling", "Upworthy Research Archive", "CC BY 4.0"))
    assert "\x1b" not in run.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.faults
def test_keep_serves_the_page_until_it_is_interrupted(tmp_path):
    command = [sys.executable, "-m", "stoprule.cli", "demo", "--keep"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            address = next(line.split()[-1] for line in demo.stdout if "status page is at" in line)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=60) as reply:
                assert reply.read().decode().count(">answered<") == 6
        finally:
            demo.send_signal(signal.SIGINT)
            demo.communicate(timeout=60)
    assert demo.returncode == 0
    assert not list(tmp_path.iterdir())

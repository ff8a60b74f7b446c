"""Stands in for the app's users, until its experiment has a result:  python visitors.py [URL]"""

import os
import random
import sys
import time
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

from stoprule.client import Client

RATES = {"old": 0.1, "new": 0.4}  # Unknown in real life.
URL = sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000"
browser = build_opener(ProxyHandler({}))


def visit(user: str) -> str:
    with browser.open(f"{URL}/?user={user}", timeout=30) as page:
        return page.read().decode()


arms: dict[str, str] = {}
with Client(os.environ.get("STOPRULE_LISTEN", "127.0.0.1:50051")) as client:
    experiment = client.experiment("basket")
    while not (result := experiment.status().result) and len(arms) < 20_000:
        for user in (uuid4().hex for _ in range(50)):
            arms[user] = visit(user)
            path = "buy" if random.random() < RATES[arms[user]] else "leave"
            browser.open(f"{URL}/{path}?user={user}", data=b"", timeout=30).close()
        time.sleep(0.25)

print(result.certificate.claim if result else "There is no result yet.")
print(f"{sum(visit(user) != arm for user, arm in arms.items())} of {len(arms):,} users changed arm.")

import os
import shutil

import pytest
from selenium import webdriver

from tests.support.servers import eventually

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="session")
def chromium():
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    flags = ["--headless", "--no-first-run", *(f"--disable-{feature}" for feature in QUIET)]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


class Page:
    def __init__(self, browser, server):
        self.browser, self.server = browser, server

    def open(self, path, width=1100):
        size = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.browser.get(f"http://{self.server.http_address}{path}")

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def each(self, selector, expression="node.textContent"):
        return self.run(f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})", selector)

    def text(self, selector):
        return " ".join(" ".join(self.each(selector)).split())

    def follow(self, selector):
        self.browser.get(self.each(selector, "node.href")[0])

    def refresh(self):
        """As the page does every few seconds. Gives what it then says about being out of date."""
        self.browser.execute_async_script("refresh().then(arguments[0])")
        return self.text("#stale:not([hidden])")

    def submit(self, name, text):
        """Type into a form's field, send the form, and wait for the next page."""
        self.run("window.isLeft = true")
        self.browser.find_element("name", name).send_keys(f"{text}\n")
        eventually(lambda: self.run("return !window.isLeft && document.readyState === 'complete'"))

    def fits(self):
        return self.run("return document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def page(chromium, server):
    yield Page(chromium, server)
    chromium.get("about:blank")
    assert not [entry for entry in chromium.get_log("browser") if entry["source"] != "network"]

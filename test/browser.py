"""A headless Chromium, which opens reports as a user's browser does."""

import os
import shutil
from pathlib import Path

import pytest

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1200,900"),
)


class Browser:
    def __init__(self):
        chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not (chromium and driver):
            end = pytest.fail if os.getenv("DDPG_NAV_TEST_STRICT") else pytest.skip
            end("Missing: Chromium with its driver")
        from selenium import webdriver

        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        for flag in _FLAGS + ("--no-sandbox",) * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(driver))
        self.driver.implicitly_wait(30)

    def open(self, path):
        self.driver.get(Path(path).resolve().as_uri())
        self.find("body.ready")
        return self

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.innerText)"
        return self.driver.execute_script(script, selector)

    def choose(self, number):
        self.find(f".choice option:nth-child({number + 1})").click()

    def errors(self):
        """The scripts' errors since the last call, and whatever the page was kept from loading."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def close(self):
        self.driver.quit()

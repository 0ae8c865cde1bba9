import json
import os
import re
import shutil
import subprocess
import time

import httpx
import pytest
from typer.testing import CliRunner

from mgmi.cli.main import app


@pytest.fixture
def mgmi():
    """Runs a command that must succeed, and returns its stdout."""

    def run(*words, stdin=None):
        result = CliRunner().invoke(app, list(map(str, words)), input=stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


class Browser:
    """Headless Chromium, through WebDriver."""

    def __init__(self, driver, binary, profile):
        flags = [
            "headless",
            "disable-gpu",
            "disable-quic",
            "no-first-run",
            "disable-background-networking",
            "disable-component-update",
            "disable-sync",
            f"user-data-dir={profile}",
            *["no-sandbox"] * (os.geteuid() == 0),
        ]
        wanted = {
            "goog:chromeOptions": {"binary": binary, "args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        }
        self.driver, self.session = driver, "/session"
        self.session += "/" + self.call("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def call(self, path, **body):
        answer = self.driver.post(self.session + path, json=body)
        assert answer.is_success, answer.text
        return answer.json()["value"]

    def open(self, url):
        self.call("/url", url="about:blank")
        self.complaints(), self.requests()
        self.call("/url", url=url)

    def value(self, expression):
        return self.call("/execute/sync", script=f"return {expression}", args=[])

    def wait_for(self, text):
        for _ in range(600):
            if text in self.value("document.body.innerText"):
                return
            time.sleep(0.05)
        pytest.fail(f"the page never showed {text}: {self.complaints()}")

    def complaints(self):
        """What the console has shown since the last call."""
        return [entry["message"] for entry in self.call("/se/log", type="browser")]

    def requests(self):
        """The addresses asked for since the last call."""
        log = self.call("/se/log", type="performance")
        events = [json.loads(entry["message"])["message"] for entry in log]
        sent = [each["params"] for each in events if each["method"] == "Network.requestWillBeSent"]
        urls = [each["request"]["url"] for each in sent]
        return [url for url in urls if not url.startswith(("data:", "chrome:"))]


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not binary or not driver:
        pytest.skip("needs chromium and chromedriver on PATH")
    with subprocess.Popen([driver, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            said = (re.search(r"successfully on port (\d+)", line) for line in process.stdout)
            url = f"http://127.0.0.1:{next(filter(None, said))[1]}"
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                browser = Browser(client, binary, tmp_path_factory.mktemp("chromium"))
                yield browser
                client.delete(browser.session)
        finally:
            process.terminate()

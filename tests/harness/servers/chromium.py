"""Headless Chromium, driven through chromedriver's WebDriver API. It reaches only loopback."""

import base64
import contextlib
import os

import requests

from tests.harness.servers.base import Server, direct_session
from tests.harness.servers.tools import tool
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import TIMEOUT

_ARGUMENTS = [
    "--headless",
    "--no-sandbox",  # Its sandbox does not run as root, as CI does.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--remote-debugging-pipe",  # It then ends with the driver, however that ends.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
]


class Chromium(Server):
    """One browser with one tab."""

    def __init__(self) -> None:
        self._driver, self._browser = tool("chromedriver"), tool("chromium")
        super().__init__()
        self._port = free_port()
        self._session = ""

    def command(self):
        return [self._driver, f"--port={self._port}"]

    def environment(self):
        home = str(self.directory)
        return {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home}

    def ready(self) -> bool:
        return self._call("GET", "/status")["ready"]

    def start(self):
        super().start()
        wanted = {
            "goog:chromeOptions": {"binary": str(self._browser), "args": _ARGUMENTS},
            "goog:loggingPrefs": {"browser": "ALL"},
        }
        created = self._call("POST", "/session", {"capabilities": {"alwaysMatch": wanted}})
        self._session = f"/session/{created['sessionId']}"
        return self

    def close(self) -> None:
        if self._session:
            with contextlib.suppress(requests.RequestException, AssertionError):
                self._call("DELETE", "")
        super().close()

    def open(self, url: str, *, width: int = 1100, height: int = 800, dark: bool = False) -> None:
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._devtools("Emulation.setDeviceMetricsOverride", screen)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self._devtools("Emulation.setEmulatedMedia", {"features": [scheme]})
        self._call("POST", "/url", {"url": url})

    def evaluate(self, expression: str, *arguments: object):
        script = {"script": f"return {expression}", "args": arguments}
        return self._call("POST", "/execute/sync", script)

    def texts(self, selector: str) -> list[str]:
        """Of the visible elements, with white space collapsed."""
        found = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        texts = self.evaluate(f"{found}.map(e => e.innerText)", selector)
        return [" ".join(text.split()) for text in texts]

    def click(self, selector: str) -> None:
        """In one step, since a refresh may replace the element."""
        self.evaluate("document.querySelector(arguments[0]).click()", selector)

    def type(self, selector: str, keys: str) -> None:
        found = self._call("POST", "/element", {"using": "css selector", "value": selector})
        (element,) = found.values()
        self._call("POST", f"/element/{element}/value", {"text": keys})

    def console(self) -> list[str]:
        """What was logged since the last call, such as errors and refusals by a policy."""
        return [each["message"] for each in self._call("POST", "/se/log", {"type": "browser"})]

    def screenshot(self) -> bytes:
        return base64.b64decode(self._call("GET", "/screenshot"))

    def _devtools(self, command: str, parameters) -> None:
        self._call("POST", "/goog/cdp/execute", {"cmd": command, "params": parameters})

    def _call(self, method: str, path: str, body=None):
        url = f"http://{LOOPBACK}:{self._port}{self._session}{path}"
        with direct_session() as session:
            reply = session.request(method, url, json=body, timeout=TIMEOUT)
        assert reply.ok, reply.text
        return reply.json()["value"]

"""Real Terse processes on a loopback address of their own, and the site that links lead to."""

import contextlib
import http.client
import http.server
import ipaddress
import json
import os
import random
import secrets
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

TERSE = Path(os.environ.get("TERSE_BINARY") or Path(__file__).parents[2] / "target/debug/terse")

# In seconds. Only a failing test waits this long.
TIMEOUT = 60

CHROME = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/131.0.0.0 Safari/537.36"
)
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1"
)
FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


def until(what: str, attempt: Callable[[], T | None]) -> T:
    """Returns the first result that is true."""
    end = time.monotonic() + TIMEOUT
    while time.monotonic() < end:
        with contextlib.suppress(OSError):
            if result := attempt():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"gave up waiting for {what}")


class Server:
    """A node or a router."""

    def __init__(self, address: str, process: subprocess.Popen[bytes], log: Path) -> None:
        self.address, self.process, self.log = address, process, log
        self.base = ""

    @property
    def url(self) -> str:
        return f"http://{self.address}{self.base}"

    def request(
        self, method: str, path: str, body: str | None = None, headers: dict[str, str] | None = None
    ) -> tuple[http.client.HTTPResponse, str]:
        """Sends one request, without following a redirect or using a proxy."""
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=TIMEOUT)) as to:
            to.request(method, self.base + path, body and body.encode(), headers or {})
            response = to.getresponse()
            return response, response.read().decode()

    def api(self, key: str, method: str, path: str, body: object = None) -> Any:
        sent = None if body is None else json.dumps(body)
        response, text = self.request(
            method, f"/api/v1{path}", sent, {"Authorization": f"Bearer {key}"}
        )
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {response.status} {text}")
        return json.loads(text or "null")

    def visit(self, code: str, headers: dict[str, str] | None = None) -> tuple[int, str | None]:
        response, _ = self.request("GET", f"/{code}", headers=headers)
        return response.status, response.getheader("Location")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Site(http.server.BaseHTTPRequestHandler):
    """Answers for every `.example` host, and echoes the request."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"Arrived at {self.headers['Host']}{self.path}".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Receiver(http.server.ThreadingHTTPServer):
    """Keeps the events that a webhook posts, and answers each with `status`."""

    def __init__(self, host: str) -> None:
        self.events: list[Any] = []
        self.status = 204
        receiver = self

        class Handler(Site):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.events.append(json.loads(body))
                self.send_response(receiver.status)
                self.end_headers()

        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}/hook"


class Sandbox:
    """A folder and a loopback address. Leaving its `with` block ends all its processes."""

    def __init__(self, host: str | None = None) -> None:
        # All of 127/8 is loopback on Linux, so no other run wants these ports.
        self.host = host or "127." + ".".join(str(random.randint(1, 254)) for _ in range(3))
        # For a server that a browser must take for another site.
        self.second_host = str(ipaddress.ip_address(self.host) + 256)
        self.stack = contextlib.ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="terse-")))
        self.admin_key = "terse_" + secrets.token_hex(24)
        self.environment = {
            "HOME": str(self.folder),
            "TERSE_SECRET": secrets.token_hex(32),
            "TERSE_ADMIN_KEY": self.admin_key,
        }
        self.nodes: list[Server] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    ports = iter(range(20_000, 32_000))

    def start(
        self, *arguments: str, environment: dict[str, str] | None = None, stdout: int | None = None
    ) -> Server:
        address = f"{self.host}:{next(self.ports)}"
        log = self.folder / f"{address}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [TERSE, *arguments, "--listen", address],
                env=self.environment | (environment or {}),
                stdout=output if stdout is None else stdout,
                stderr=output,
            )
        server = Server(address, process, log)
        self.stack.callback(server.kill)
        return server

    def run(self, *arguments: str) -> str:
        done = subprocess.run(
            [TERSE, *arguments], env=self.environment, capture_output=True, text=True, timeout=120
        )
        if done.returncode:
            raise RuntimeError(f"terse {' '.join(arguments)}: {done.stderr}")
        return done.stdout

    @property
    def join(self) -> str:
        return ",".join(node.address for node in self.nodes)

    def node(self, *flags: str) -> Server:
        data = self.folder / f"node-{len(self.nodes)}"
        self.nodes.append(self.start("node", "--data", str(data), *flags))
        return self.nodes[-1]

    def cluster(self, ranges: int = 4) -> None:
        for zone in "abc":
            self.node("--zone", zone)
        self.run("init", "--nodes", self.join, "--ranges", str(ranges))
        status = ["cluster", "status", "--json", "--join", self.join]
        until("the cluster to settle", lambda: json.loads(self.run(*status))["settled"])

    def router(self, *flags: str, environment: dict[str, str] | None = None) -> Server:
        """Starts a router that trusts a visit's headers for its address and country."""
        router = self.start(
            *("router", "--join", self.join, "--click-flush", "100ms", "--threads", "1"),
            *("--webhook-allow", self.host),
            *("--trusted-proxies", "127.0.0.0/8", "--country-header", "X-Country", *flags),
            environment=environment,
        )
        until("the router to be ready", lambda: router.visit("-/ready")[0] == 200)
        return router

    def site(self) -> str:
        """Starts the site that links lead to, and returns its address."""
        server = http.server.ThreadingHTTPServer((self.host, 0), Site)
        self.serve(server)
        return f"{self.host}:{server.server_port}"

    def receiver(self) -> Receiver:
        receiver = Receiver(self.host)
        self.serve(receiver)
        return receiver

    def serve(self, server: http.server.HTTPServer) -> None:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.stack.callback(server.shutdown)

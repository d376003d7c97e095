"""Verifies a router's deliveries with PyPI's standardwebhooks. scripts/api-check runs it.

Takes the router's URL, and reads an admin's key from TERSE_ADMIN_KEY. The router must allow
webhooks to 127.0.0.1.
"""

import base64
import contextlib
import http.client
import http.server
import json
import os
import queue
import secrets
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from standardwebhooks import Webhook, WebhookVerificationError

# In seconds. Only a failing check waits this long.
TIMEOUT = 120

# It is not ASCII, so that a signature of anything but the bytes that were sent would not match.
TITLE = "Весна 春"


@dataclass(frozen=True)
class Delivery:
    headers: dict[str, str]
    body: bytes


@contextlib.contextmanager
def receiver(deliveries: queue.Queue[Delivery]) -> Iterator[str]:
    """Accepts deliveries on loopback, and yields its URL."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()
            deliveries.put(Delivery(dict(self.headers), body))

        def log_message(self, format: str, *args: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook"
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Router:
    url: str
    key: str

    def request(self, method: str, path: str, body: object = None) -> bytes:
        """Sends one request, without following a redirect or using a proxy."""
        url = urlsplit(self.url)
        sent = None if body is None else json.dumps(body)
        with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=TIMEOUT)) as to:
            to.request(method, url.path + path, sent, {"Authorization": f"Bearer {self.key}"})
            response = to.getresponse()
            answer = response.read()
        if response.status >= 400:
            sys.exit(f"{method} {path}: {response.status} {answer.decode()}")
        return answer


def check_forgeries(secret: str, real: Delivery) -> None:
    wrong_secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    earlier = str(int(real.headers["webhook-timestamp"]) - 1)
    for what, key, body, headers in [
        ("a wrong secret", wrong_secret, real.body, {}),
        ("a changed body", secret, real.body.replace(b"link.", b"lynx.", 1), {}),
        ("a changed ID", secret, real.body, {"webhook-id": "msg_other"}),
        ("a changed time", secret, real.body, {"webhook-timestamp": earlier}),
    ]:
        with contextlib.suppress(WebhookVerificationError):
            Webhook(key).verify(body, real.headers | headers)
            sys.exit(f"standardwebhooks accepts {what}")


def await_event(deliveries: queue.Queue[Delivery], secret: str, kind: str, text: str) -> None:
    """Verifies each delivery, until one of this kind holds the text. Earlier ones may repeat."""
    while True:
        try:
            delivery = deliveries.get(timeout=TIMEOUT)
        except queue.Empty:
            sys.exit(f"waited {TIMEOUT} s for {kind} with {text}")
        event = Webhook(secret).verify(delivery.body, delivery.headers)
        check_forgeries(secret, delivery)
        if event["type"] == kind and text in json.dumps(event["data"], ensure_ascii=False):
            return


def main(router: Router) -> None:
    deliveries = queue.Queue[Delivery]()
    with receiver(deliveries) as url:
        webhook = json.loads(router.request("POST", "/api/v1/webhooks", {"url": url}))
        secret, code = webhook["secret"], "signed"
        link = f"/api/v1/links/{code}"

        router.request("POST", "/api/v1/links", {"url": "https://example.com/", "alias": code})
        await_event(deliveries, secret, "link.created", code)
        router.request("PATCH", link, {"title": TITLE})
        await_event(deliveries, secret, "link.updated", TITLE)
        router.request("GET", f"/{code}")
        await_event(deliveries, secret, "link.clicked", code)
        router.request("DELETE", link)
        await_event(deliveries, secret, "link.deleted", code)

        # Otherwise the router would keep calling a port that is no longer ours.
        router.request("DELETE", f"/api/v1/webhooks/{webhook['id']}")


if __name__ == "__main__":
    main(Router(sys.argv[1], os.environ["TERSE_ADMIN_KEY"]))

"""An issuer that passes on glewlwyd's ID tokens with the faults that a test asks for."""

import base64
import http.server
import json
from typing import Any

from cluster import Sandbox, Site
from provider import Provider, openssl


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Relay(http.server.ThreadingHTTPServer):
    """Serves discovery and the token endpoint, and leaves the other endpoints to the provider.

    It signs each ID token again with the provider's key, so that `claims` are its only fault.
    """

    def __init__(self, sandbox: Sandbox, provider: Provider) -> None:
        self.provider = provider
        self.claims: dict[str, object] = {}
        self.signs = True
        relay = self

        class Handler(Site):
            def do_GET(self) -> None:
                real = provider.api("GET", "/oidc/.well-known/openid-configuration")
                own = {"issuer": relay.issuer, "token_endpoint": f"{relay.issuer}/token"}
                self.answer(200, real | own)

            def do_POST(self) -> None:
                form = self.rfile.read(int(self.headers["Content-Length"])).decode()
                headers = {name: self.headers[name] for name in ["Authorization", "Content-Type"]}
                response, text = provider.server.request("POST", "/api/oidc/token", form, headers)
                tokens = json.loads(text or "{}")
                if "id_token" in tokens:
                    tokens["id_token"] = relay.reissue(tokens["id_token"])
                self.answer(response.status, tokens)

            def answer(self, status: int, body: Any) -> None:
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        super().__init__((sandbox.second_host, 0), Handler)
        self.issuer = f"http://{sandbox.second_host}:{self.server_port}"
        sandbox.serve(self)

    def reissue(self, token: str) -> str:
        header, payload, signature = token.split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
        claims |= {"iss": self.issuer} | self.claims
        signed = f"{header}.{encode(json.dumps(claims).encode())}"
        if self.signs:
            command = ["dgst", "-sha256", "-sign", str(self.provider.key)]
            signature = encode(openssl(*command, given=signed.encode()))
        return f"{signed}.{signature}"

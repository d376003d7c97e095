"""A private glewlwyd, which is a real OpenID provider, with a database of its own."""

import contextlib
import json
import os
import secrets
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from playwright.sync_api import Page

from cluster import Sandbox, Server, until

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "terse"
# Where `scripts/setup browser` unpacks the program.
ROOT = CACHE / "glewlwyd/usr"
SCHEMA = ROOT / "share/dbconfig-common/data/glewlwyd/install/sqlite3"
COMMON = Path("/usr/share/glewlwyd")

# That of the administrator in glewlwyd's schema. Everyone else is given the same.
PASSWORD = "password"
CLIENT = "terse"
ADMINS = "terse-admins"
SCOPES = ["openid", "email", "profile", "groups"]

CONFIGURATION = """
bind_address = "{host}"
port = {port}
external_url = "http://{host}:{port}"
api_prefix = "api"
login_url = "login.html"
log_mode = "console"
log_level = "INFO"
cookie_secure = 0
cookie_same_site = "lax"
hash_algorithm = "SHA256"
database = {{ type = "sqlite3", path = "{folder}/database" }}
user_module_path = "{modules}/user"
user_middleware_module_path = "{folder}/empty"
user_auth_scheme_module_path = "{folder}/empty"
client_module_path = "{modules}/client"
plugin_module_path = "{modules}/plugin"
static_files_path = "{folder}/pages/"
static_files_mime_types = (
    {{ extension = ".html", mime_type = "text/html" }},
    {{ extension = ".css", mime_type = "text/css" }},
    {{ extension = ".js", mime_type = "application/javascript" }},
    {{ extension = ".json", mime_type = "application/json" }}
)
"""


class Session:
    """Someone who is logged in to glewlwyd's API."""

    def __init__(self, server: Server, user: str) -> None:
        self.server, self.cookie = server, ""
        self.api("POST", "/auth", {"username": user, "password": PASSWORD})

    def api(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Content-Type": "application/json", "Cookie": self.cookie}
        sent = None if body is None else json.dumps(body)
        response, text = self.server.request(method, f"/api{path}", sent, headers)
        if response.status != 200:
            raise RuntimeError(f"{method} {path}: {response.status} {text}")
        self.cookie = response.getheader("Set-Cookie", self.cookie).partition(";")[0]
        return json.loads(text or "null")


class Provider:
    """Listens on the sandbox's second address, so that to a browser it is another site."""

    def __init__(self, sandbox: Sandbox) -> None:
        if not SCHEMA.exists():
            raise FileNotFoundError("glewlwyd is missing: run `scripts/setup browser`")
        self.sandbox = sandbox
        self.folder = Path(tempfile.mkdtemp(dir=sandbox.folder))
        host, port = sandbox.second_host, next(sandbox.ports)
        self.address = f"{host}:{port}"
        self.issuer = f"http://{self.address}/api/oidc"
        self.secret = secrets.token_hex(16)
        self.key = self.folder / "key.pem"

        self.lay_out(host, port)
        self.start()
        sandbox.stack.callback(self.stop)
        self.admin = Session(self.server, "admin")
        self.configure()

    def lay_out(self, host: str, port: int) -> None:
        text = CONFIGURATION.format(
            host=host, port=port, folder=self.folder, modules=ROOT / "lib/glewlwyd"
        )
        (self.folder / "glewlwyd.conf").write_text(text)
        (self.folder / "empty").mkdir()
        # Debian's config.json is a link to a folder, where the login page needs a file.
        pages = self.folder / "pages"
        shutil.copytree(COMMON / "webapp", pages, ignore=shutil.ignore_patterns("config.json"))
        shutil.copy(COMMON / "templates/config.json", pages)
        with contextlib.closing(sqlite3.connect(self.folder / "database")) as database:
            database.executescript("PRAGMA synchronous = OFF;" + SCHEMA.read_text())

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("ab") as output:
            command = [f"{ROOT}/bin/glewlwyd", f"--config-file={self.folder}/glewlwyd.conf"]
            process = subprocess.Popen(command, env={}, stdout=output, stderr=output)
        self.server = Server(self.address, process, log)

        def ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"glewlwyd ended: {log.read_text()}")
            return self.server.visit("config")[0] == 200

        until("glewlwyd to be ready", ready)

    def stop(self) -> None:
        self.server.kill()

    def api(self, method: str, path: str, body: object = None) -> Any:
        return self.admin.api(method, path, body)

    def amend(self, path: str, **fields: object) -> None:
        # glewlwyd refuses the nulls that it gives.
        kept = {name: value for name, value in self.api("GET", path).items() if value is not None}
        self.api("PUT", path, kept | fields)

    def tune(self, module: str, parameters: dict[str, object]) -> None:
        """Changes some parameters of a module, and reloads it."""
        path = f"/mod/{module}"
        self.amend(path, parameters=self.api("GET", path)["parameters"] | parameters)
        self.api("PUT", f"{path}/reset")

    def configure(self) -> None:
        groups = {"multiple": True, "read": True, "write": True}
        self.tune("user/database", {"data-format": {"groups": groups}, "pbkdf2-iterations": 1})
        # The administrator's session must last for the whole run.
        self.amend("/scope/g_admin", password_max_age=0)
        self.amend("/scope/openid", password_required=True)
        for scope in SCOPES[1:]:
            self.api("POST", "/scope", {"name": scope, "password_required": True, "scheme": {}})
        parameters = {
            "iss": self.issuer,
            "jwks-show": True,
            "subject-type": "public",
            "allowed-scope": SCOPES,
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "pkce-allowed": True,
            "pkce-required": True,
            "code-duration": 600,
            "access-token-duration": 3600,
            "refresh-token-duration": 86400,
            "name-claim": "mandatory",
            "email-claim": "mandatory",
            "claims": [
                {"name": "groups", "user-property": "groups", "type": "string", "mandatory": True}
            ],
        }
        plugin = {"module": "oidc", "name": "oidc", "parameters": parameters | self.new_key()}
        self.api("POST", "/mod/plugin", plugin)
        client = {
            "client_id": CLIENT,
            "name": "Terse",
            "confidential": True,
            "client_secret": self.secret,
            "token_endpoint_auth_method": ["client_secret_basic"],
            "authorization_type": ["code", "refresh_token"],
            "redirect_uri": [],
            "scope": [],
        }
        self.api("POST", "/client", client)

    def flags(self, issuer: str | None = None) -> list[str]:
        return [
            *("--oidc-issuer", issuer or self.issuer, "--oidc-admin-group", ADMINS),
            *("--oidc-client-id", CLIENT, "--oidc-client-secret", self.secret),
        ]

    def router(self, *flags: str, issuer: str | None = None) -> Server:
        """Starts a router that signs people in here, and registers its redirect URI."""
        router = self.sandbox.router(*self.flags(issuer), *flags)
        self.allow(f"{router.url}/-/oidc/callback")
        return router

    def allow(self, redirect: str) -> None:
        path = f"/client/{CLIENT}"
        self.amend(path, redirect_uri=[*self.api("GET", path).get("redirect_uri", []), redirect])

    def add_user(self, name: str, *groups: str) -> None:
        user = {"username": name, "name": name.title(), "email": f"{name}@corp.example"}
        self.api("POST", "/user", user | {"password": PASSWORD, "scope": SCOPES, "groups": groups})
        # They consent beforehand, so that logging in takes the same steps whatever is asked for.
        theirs = Session(self.server, name)
        theirs.api("PUT", f"/auth/grant/{CLIENT}", {"scope": " ".join(SCOPES)})

    def set_groups(self, name: str, *groups: str) -> None:
        self.amend(f"/user/{name}", groups=groups)

    def disable_user(self, name: str) -> None:
        """Also revokes their tokens, which glewlwyd would otherwise go on honouring."""
        self.amend(f"/user/{name}", enabled=False)
        self.api("DELETE", f"/oidc/token?impersonate={name}")

    def remove_user(self, name: str) -> None:
        self.api("DELETE", f"/user/{name}")

    def new_key(self) -> dict[str, object]:
        """Replaces the key file, and returns the plugin's parameters for it."""
        openssl("genrsa", "-out", self.key, "2048")
        public = openssl("rsa", "-in", self.key, "-pubout").decode()
        private = self.key.read_text()
        return {"jwt-type": "rsa", "jwt-key-size": "256", "key": private, "cert": public}

    def rotate_key(self) -> None:
        """Signs with a new key from now on, and no longer publishes the old one."""
        self.tune("plugin/oidc", self.new_key())


def log_in(page: Page, user: str) -> None:
    """Goes through glewlwyd's login page, up to the click that leaves it."""
    page.locator("#username").fill(user)
    page.locator("#password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Continue").click()


def sign_on(page: Page, url: str, user: str) -> None:
    """Goes from a console's page at `url`, through the provider, and back."""
    page.goto(url)
    page.get_by_role("link", name="Sign in with single sign-on").click()
    log_in(page, user)
    page.get_by_role("link", name="Terse", exact=True).wait_for()


def openssl(*arguments: str | Path, given: bytes = b"") -> bytes:
    command = ["openssl", *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout

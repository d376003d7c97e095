import itertools
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from chromium import DESKTOP, launch, sign_in
from cluster import CHROME, TIMEOUT, Sandbox

expect.set_options(timeout=TIMEOUT * 1000)
owners = (f"team-{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox() as sandbox:
        sandbox.cluster()
        yield sandbox


@pytest.fixture(scope="session")
def router(sandbox):
    return sandbox.router()


@pytest.fixture(scope="session")
def browser(sandbox):
    with sync_playwright() as playwright, launch(playwright, sandbox) as browser:
        yield browser


@pytest.fixture
def provoked():
    """The error statuses that a test asks for. Chromium reports each as an error of its own."""
    return set()


@pytest.fixture
def page(browser, sandbox, provoked):
    """A page that fails its test on any error or warning, dialog, or request to a third host."""
    complaints = []

    # The pages of the identity provider are not ours to judge.
    def is_the_providers(url):
        return urlsplit(url).hostname == sandbox.second_host

    def on_message(message):
        if is_the_providers(message.location["url"]):
            return
        status = re.match(r"Failed to load resource: .* status of (\d+)", message.text)
        if message.type in ("error", "warning") and not (status and int(status[1]) in provoked):
            complaints.append(f"{message.text} ({message.location['url']})")

    def on_request(request):
        if is_the_providers(request.frame.url):
            return
        host = urlsplit(request.url).hostname or sandbox.host
        if not (host == sandbox.host or host.endswith(".test") or request.is_navigation_request()):
            complaints.append(f"asked for {request.url}")

    options = {"user_agent": CHROME, "timezone_id": "Asia/Tokyo", "locale": "en-GB"}
    with browser.new_context(viewport=DESKTOP, **options) as context:
        context.set_default_timeout(TIMEOUT * 1000)
        page = context.new_page()
        page.complaints = complaints
        page.on("console", on_message)
        page.on("request", on_request)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        yield page
    assert complaints == []


@pytest.fixture
def admin(sandbox, router):
    return lambda *call: router.api(sandbox.admin_key, *call)


@pytest.fixture
def key(admin):
    """An API key with the editor role, for a new owner."""
    return admin("POST", "/keys", {"owner": next(owners), "role": "editor"})


@pytest.fixture
def new_team(admin):
    """Adds an owner, in which the groups `NAME-viewers` and so on have roles. Returns its name."""

    def add(**settings):
        name = next(owners)
        groups = {f"{name}-{role}s": role for role in ["viewer", "editor", "manager"]}
        return admin("POST", "/owners", {"name": name, "groups": groups} | settings)["name"]

    return add


@pytest.fixture
def api(router, key):
    return lambda *call: router.api(key["key"], *call)


@pytest.fixture
def editor(page, router, key):
    sign_in(page, router.url, key["key"])
    return page


@pytest.fixture
def operator(page, router, sandbox):
    sign_in(page, router.url, sandbox.admin_key)
    return page

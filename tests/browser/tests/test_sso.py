import itertools
import json
import re
import subprocess
import time
from urllib.parse import parse_qsl, urlencode

import pytest
from playwright.sync_api import expect

from chromium import sign_in
from cluster import TERSE, TIMEOUT, until
from provider import ADMINS, PASSWORD, Provider, log_in, sign_on
from relay import Relay

names = (f"person-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def provider(sandbox):
    return Provider(sandbox)


@pytest.fixture(scope="module")
def sso(provider):
    """A router that asks the provider about a session every second."""
    return provider.router("--oidc-recheck", "1s")


@pytest.fixture(scope="module")
def patient(provider):
    """A router that does not ask again within a test."""
    return provider.router("--oidc-recheck", "1h")


@pytest.fixture
def new_person(provider):
    def add(*groups):
        name = next(names)
        provider.add_user(name, *groups)
        return name

    return add


@pytest.fixture
def team(new_team):
    return new_team()


@pytest.fixture
def person(new_person, team):
    return new_person(f"{team}-editors")


@pytest.fixture
def sessions(admin):
    return lambda person: admin("GET", f"/sessions?person={email(person)}")["sessions"]


@pytest.fixture
def pass_through(page, provider):
    """Signs on without the provider's slow login page, with `changes` to the router's request."""

    def go(router, person, **changes):
        credentials = {"username": person, "password": PASSWORD}
        assert page.request.post(f"http://{provider.address}/api/auth", data=credentials).ok
        start = page.request.get(f"{router.url}/-/oidc/start", max_redirects=0)
        endpoint, _, query = start.headers["location"].partition("?")
        asked = dict(parse_qsl(query))
        assert changes.keys() <= asked.keys()
        # The login page's button Continue adds this parameter.
        page.goto(f"{endpoint}?{urlencode(asked | changes)}&g_continue")

    return go


def email(person):
    return f"{person}@corp.example"


def expect_acting_as(page, team, role, person):
    expect(page.locator("header .who")).to_have_text(f"{team} {role}{email(person)}")


def expect_refused(page, router, reason):
    expect(page.get_by_role("alert")).to_contain_text(re.compile(reason, re.IGNORECASE))
    page.goto(f"{router.url}/-/links")
    expect(page.get_by_role("heading", name="Sign in to Terse")).to_be_visible()


def reload_until(page, locator):
    until(str(locator), lambda: page.reload() and locator.is_visible())


def test_groups_give_teams_and_roles(page, sso, new_team, new_person, admin):
    read, managed, _ = sorted(new_team() for _ in range(3))
    person = new_person(f"{read}-viewers", f"{managed}-viewers", f"{managed}-managers", "choir")
    sign_on(page, f"{sso.url}/-/links?tag=spring", person)
    expect(page).to_have_url(f"{sso.url}/-/links?tag=spring")
    expect_acting_as(page, read, "viewer", person)
    expect(page.get_by_role("link", name=re.compile("New link|Keys|Sessions"))).to_have_count(0)

    page.get_by_label("Switch team").click()
    choices = page.locator(".switcher").get_by_role("button")
    expect(choices).to_have_text([f"{read} viewer", f"{managed} manager"])
    choices.last.click()
    expect_acting_as(page, managed, "manager", person)
    expect(page.get_by_role("link", name="Keys")).to_be_visible()

    page.get_by_role("navigation").get_by_role("link", name="New link").click()
    page.get_by_label("Destination URL").fill("https://shop.example/ours")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Details").click()
    expect(page.locator("dt:text-is('Created by') + dd")).to_have_text(email(person))
    [link] = admin("GET", f"/links?owner={managed}")["links"]
    assert link["created_by"]["name"] == email(person)


def test_a_session_works_on_any_router_until_signing_out(
    page, sso, patient, pass_through, team, person, sessions
):
    pass_through(sso, person)
    cookies = page.context.cookies()
    page.goto(f"{patient.url}/-/links")
    expect_acting_as(page, team, "editor", person)

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_text("You are signed out.")).to_be_visible()
    assert sessions(person) == []
    page.context.add_cookies(cookies)
    page.goto(f"{sso.url}/-/links")
    expect(page.get_by_role("heading", name="Sign in to Terse")).to_be_visible()


def test_a_team_is_lost_with_its_group(
    page, sso, provider, pass_through, new_team, new_person, admin, provoked
):
    provoked.add(403)
    lost, kept = sorted(new_team() for _ in range(2))
    person = new_person(f"{lost}-editors", f"{kept}-editors")
    pass_through(sso, person)
    expect_acting_as(page, lost, "editor", person)
    stale = page.context.new_page()
    stale.goto(f"{sso.url}/-/")

    provider.set_groups(person, f"{kept}-editors")
    reload_until(page, page.locator("header .who", has_text=kept))
    expect(page.get_by_label("Switch team")).to_have_count(0)

    # A form that was shown for the lost team makes a link for neither.
    stale.get_by_label("Destination URL").fill("https://shop.example/late")
    with stale.expect_response(lambda response: response.request.method == "POST") as sent:
        stale.keyboard.press("Enter")
    assert 400 <= sent.value.status < 500
    assert [admin("GET", f"/links?owner={team}")["links"] for team in (lost, kept)] == [[], []]

    provider.set_groups(person)
    reload_until(page, page.get_by_text("none of your groups"))


@pytest.mark.parametrize("dismiss", [Provider.disable_user, Provider.remove_user])
def test_a_dismissed_person_loses_all_access(
    page, sso, provider, pass_through, team, person, sessions, dismiss
):
    pass_through(sso, person)
    expect_acting_as(page, team, "editor", person)
    dismiss(provider, person)
    reload_until(page, page.get_by_role("heading", name="Sign in to Terse"))
    assert sessions(person) == []


@pytest.mark.parametrize("groups", [[], ["choir"]], ids=["none", "unmapped"])
def test_no_role_gives_no_session(page, sso, pass_through, new_person, sessions, provoked, groups):
    provoked.add(403)
    person = new_person(*groups)
    pass_through(sso, person)
    expect_refused(page, sso, "none of your groups")
    assert sessions(person) == []


def test_an_admin_ends_a_session_at_once(page, patient, pass_through, team, person, new_person):
    pass_through(patient, person)
    expect_acting_as(page, team, "editor", person)
    theirs = page.context.cookies()
    page.context.clear_cookies()

    pass_through(patient, new_person(ADMINS))
    page.get_by_role("link", name="Sessions").click()
    end = page.get_by_role("button", name=f"End the session of {email(person)}")
    end.click()
    expect(page.get_by_text("The session has ended.")).to_be_visible()
    expect(end).to_have_count(0)

    page.context.add_cookies(theirs)
    page.goto(f"{patient.url}/-/links")
    expect(page.get_by_role("heading", name="Sign in to Terse")).to_be_visible()


@pytest.mark.parametrize(
    ("parameter", "reason"), [("state", "not begun in this browser"), ("nonce", "nonce")]
)
def test_an_altered_request_is_refused(
    page, sso, pass_through, person, sessions, provoked, parameter, reason
):
    provoked.add(403)
    pass_through(sso, person, **{parameter: "somebody-elses"})
    expect_refused(page, sso, reason)
    assert sessions(person) == []


def test_a_faulty_id_token_is_refused(
    page, sandbox, provider, pass_through, team, person, sessions, provoked
):
    provoked.add(403)
    relay = Relay(sandbox, provider)
    router = provider.router(issuer=relay.issuer)
    now = int(time.time())
    for relay.claims, relay.signs, reason in [
        ({"iss": provider.issuer}, True, "issuer"),
        ({"aud": "payroll"}, True, "audience"),
        ({"aud": ["terse", "payroll"], "azp": "payroll"}, True, "another client's"),
        ({"iat": now - 7200, "exp": now - 3600}, True, "expired"),
        ({}, False, "signature"),
    ]:
        pass_through(router, person)
        expect_refused(page, router, reason)
    assert sessions(person) == []

    relay.claims, relay.signs = {}, True
    pass_through(router, person)
    expect_acting_as(page, team, "editor", person)


def test_a_running_router_follows_a_new_signing_key(
    page, sso, provider, pass_through, team, person, new_person, sessions
):
    pass_through(sso, person)
    expect_acting_as(page, team, "editor", person)

    provider.rotate_key()
    [before] = sessions(person)
    until("a check", lambda: page.reload() and sessions(person) != [before])
    expect_acting_as(page, team, "editor", person)

    page.context.clear_cookies()
    other = new_person(f"{team}-viewers")
    pass_through(sso, other)
    expect_acting_as(page, team, "viewer", other)


def test_keys_and_visits_need_no_provider(
    page, sandbox, sso, provider, pass_through, team, person, key, provoked
):
    provoked.add(503)
    pass_through(sso, person)
    expect_acting_as(page, team, "editor", person)
    theirs = page.context.cookies()

    provider.stop()
    try:
        reload_until(page, page.get_by_text("the identity provider is not available"))
        page.context.clear_cookies()
        started_meanwhile = sandbox.router(*provider.flags())
        for router in [sso, started_meanwhile]:
            code = router.api(key["key"], "POST", "/links", {"url": "https://a.example/"})["code"]
            assert router.visit(code) == (302, "https://a.example/")
        page.goto(f"{started_meanwhile.url}/-/oidc/start")
        expect(page.get_by_role("alert")).to_contain_text("not available")
        sign_in(page, sso.url, key["key"])
    finally:
        provider.start()

    # The outage has not ended the session.
    page.context.add_cookies(theirs)
    page.goto(f"{sso.url}/-/links")
    expect_acting_as(page, team, "editor", person)


class Terminal:
    """Runs `terse` for somebody who has no key, and whose browser only notes its URL."""

    def __init__(self, sandbox, home):
        self.stack = sandbox.stack
        self.config, self.opened, browser = home / "config", home / "opened", home / "browser"
        browser.write_text(f'#!/bin/sh\necho "$1" >"{self.opened}"\n')
        browser.chmod(0o700)
        self.environment = {"HOME": home, "XDG_CONFIG_HOME": self.config, "BROWSER": browser}
        self.errors = home / "errors"

    def start(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with self.errors.open("w") as errors:
            process = subprocess.Popen(
                [TERSE, *arguments], env=self.environment, stderr=errors, **pipes
            )
        self.stack.callback(process.kill)
        return process

    def finish(self, process, typed=""):
        output, _ = process.communicate(typed, timeout=TIMEOUT)
        if process.returncode:
            raise RuntimeError(self.errors.read_text())
        return output

    def run(self, *arguments):
        return json.loads(self.finish(self.start(*arguments, "--json")))

    def printed_url(self):
        return until("a URL", lambda: re.search(r"(http\S+)\s", self.errors.read_text()))[1]


@pytest.fixture
def terminal(sandbox, tmp_path):
    return Terminal(sandbox, tmp_path)


def test_terse_login_waits_for_the_browser(page, sso, terminal, new_team, new_person, sessions):
    first, second = sorted(new_team() for _ in range(2))
    person = new_person(f"{first}-viewers", f"{second}-editors")
    login = terminal.start("login", "--url", sso.url)
    url = terminal.printed_url()
    assert until("the browser to open", terminal.opened.read_text).strip() == url
    # Not the watched page: Chromium asks for an icon when the program has already ended.
    tab = page.context.new_page()
    tab.goto(url)
    log_in(tab, person)
    expect(tab.get_by_text("You are signed in to Terse.")).to_be_visible()
    assert f"{first} (viewer, {email(person)})" in terminal.finish(login)
    assert [session["client"] for session in sessions(person)] == ["cli"]
    modes = [file.stat().st_mode & 0o777 for file in (terminal.config / "terse").iterdir()]
    assert set(modes) == {0o600}

    with pytest.raises(RuntimeError, match="viewer"):
        terminal.run("shorten", "https://shop.example/")
    terminal.run("switch", second)
    link = terminal.run("shorten", "https://shop.example/")
    assert (link["owner"], link["created_by"]["name"]) == (second, email(person))

    terminal.run("logout")
    assert sessions(person) == []
    with pytest.raises(RuntimeError, match="terse login"):
        terminal.run("shorten", "--router", sso.url, "https://shop.example/")


def test_terse_login_takes_a_pasted_code(page, sso, terminal, team, person):
    login = terminal.start("login", "--url", sso.url, "--no-browser")
    page.goto(terminal.printed_url())
    log_in(page, person)
    code = page.locator("#sign-in-code").inner_text()

    # The code is of no use to any other run.
    with pytest.raises(RuntimeError, match="another sign-in"):
        terminal.finish(terminal.start("login", "--url", sso.url, "--no-browser"), f"{code}\n")

    terminal.finish(login, f"{code}\n")
    assert terminal.run("shorten", "https://shop.example/")["owner"] == team
    assert not terminal.opened.exists()

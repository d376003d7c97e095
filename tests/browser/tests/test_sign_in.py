import os
import re

from playwright.sync_api import expect

from chromium import sign_in
from cluster import Sandbox, until


def test_the_link_that_terse_dev_prints_signs_in(page, sandbox):
    # The link holds the key, so it is printed only on a terminal.
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def find_link():
        shown.extend(os.read(screen, 4096))
        return re.search(r"Sign in: (\S+)\s", shown.decode())

    with Sandbox(sandbox.host) as own:
        own.stack.callback(os.close, screen)
        own.stack.callback(os.close, terminal)
        dev = own.start("dev", stdout=terminal)
        link = until("the banner", find_link)
        page.goto(link[1])
        expect(page.get_by_role("heading", name="Shorten a link")).to_be_visible()
        assert page.url == f"{dev.url}/-/"


def test_a_wrong_key_is_refused_and_a_right_one_leads_on(page, router, key, provoked):
    provoked.add(401)
    page.goto(f"{router.url}/-/links?tag=spring")
    page.get_by_label("API key").fill(key["key"][:-1])
    page.keyboard.press("Enter")
    expect(page.get_by_label("API key")).to_have_accessible_description(re.compile("not known"))

    page.get_by_label("API key").fill(key["key"])
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{router.url}/-/links?tag=spring")
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"] and key["key"] not in cookie["value"]

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_text("You are signed out.")).to_be_visible()
    assert page.context.cookies() == []


def test_a_cookie_works_on_any_router_until_its_key_is_revoked(editor, sandbox, router, key, admin):
    other = sandbox.router()
    editor.goto(f"{other.url}/-/")
    editor.get_by_label("Destination URL").fill("https://shop.example/")

    admin("DELETE", f"/keys/{key['id']}")
    editor.get_by_role("button", name="Shorten").click()
    expect(editor.get_by_text("nothing was changed")).to_be_visible()
    editor.goto(f"{router.url}/-/links")
    expect(editor.get_by_label("API key")).to_be_visible()
    assert editor.context.cookies() == []
    assert admin("GET", f"/links?owner={key['owner']}")["links"] == []


def test_signing_in_never_leads_off_the_console(router, key):
    for onward in [
        "https://evil.example/",
        "//evil.example/",
        "/code",
        "/-/../code",
        "/-/%252e./a",
    ]:
        response, _ = router.request("POST", "/-/sign-in", f"key={key['key']}&next={onward}")
        assert (response.status, response.getheader("Location")) == (303, "/-/")


def test_everything_is_under_a_base_path(page, sandbox, key):
    router = sandbox.router("--base-url", "https://sho.rt/s")
    router.base = "/s"
    sign_in(page, router.url, key["key"])
    page.get_by_label("Destination URL").fill("https://shop.example/")
    page.keyboard.press("Enter")
    expect(page.locator("#short-url")).to_have_text(re.compile(r"sho\.rt/s/\w{7}"))
    of_link = ["Details", "History", "Go to the link", "Edit"]
    for name in [*of_link, "Links", "Deleted", "Overview", "Import", "Changes", "Webhooks", "API"]:
        page.get_by_role("link", name=name, exact=True).click()
        page.wait_for_load_state()
        assert page.url.startswith(f"{router.url}/-/")
        stray = "[href^='/']:not([href^='/s/']), [action^='/']:not([action^='/s/'])"
        expect(page.locator(stray)).to_have_count(0)


def test_anyone_makes_a_plain_link_where_that_is_allowed(page, sandbox):
    page.goto(sandbox.router("--anonymous").url)
    expect(page.get_by_text("More options")).to_have_count(0)
    page.get_by_label("Destination URL").fill("shop.example/open")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="QR as PNG")).to_be_visible()
    code = page.locator("#short-url").inner_text().rpartition("/")[2]
    page.goto(f"{page.url.removesuffix('/-/')}/{code}+")
    expect(page.locator("code")).to_have_text("https://shop.example/open")

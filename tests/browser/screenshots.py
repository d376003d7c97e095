"""Captures every page, at phone and desktop width, in light and dark, with a month of clicks.

`make screenshots ARGS="FOLDER [FILE of URLs]"` runs it.
"""

import random
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from chromium import DESKTOP, PHONE, launch, sign_in
from cluster import CHROME, FIREFOX, IPHONE, TERSE, Sandbox, Server, until
from provider import Provider, log_in, sign_on

DAY = 24 * 3600

# The control file of jepsen/control/src/lib.rs, with only the shift of the clock set.
KNOBS = struct.Struct("4xi16x")

SHOWN: list[dict[str, object]] = [
    {"alias": "careers", "title": "We are hiring", "tags": ["jobs"], "disabled": True},
    {"alias": "preview", "title": "Press preview", "password": "sesame"},
    {"alias": "voucher", "title": "First hundred", "tags": ["spring", "sms"], "max_visits": 100},
    {"alias": "menu", "title": "Menu, for the tables", "tags": ["print"]},
    {"alias": "spring", "title": "Spring sale poster", "tags": ["spring", "print"]},
]
COUNTRIES = ["US"] * 7 + ["DE"] * 4 + ["GB"] * 3 + ["IN", "IN", "BR", "BR", "JP", "FR"]
REFERRERS = [""] * 5 + ["news.example"] * 4 + ["social.example"] * 2 + ["mail.example"]
AGENTS = [IPHONE] * 11 + [CHROME] * 7 + [FIREFOX] * 2 + ["curl/8"]

PAGES = {
    "home": "-/",
    "made": "-/?made=spring",
    "links": "-/links",
    "no-links": "-/links?q=nothing+has+these+words&tag=print",
    "link": "-/links/spring",
    "no-clicks": "-/links/voucher",
    "edit": "-/links/voucher/edit",
    "delete": "-/links/spring/delete",
    "history": "-/links/menu/history",
    "erase": "-/links/menu/erase",
    "deleted": "-/links?state=deleted",
    "deleted-history": "-/links/winter/history",
    "domain": "-/domains/go.example",
    "owner": "-/owners/marketing",
    "transfer": "-/links/spring/transfer",
    "transfer-all": "-/owners/marketing/transfer",
    "owner-keys": "-/keys?of=marketing",
    **{name: f"-/{name}" for name in ["owners", "audit"]},
    "no-sessions": "-/sessions",
    "trouble": "-/links/unknown",
    **{name: f"-/{name}" for name in ["overview", "keys", "domains", "rules", "reports"]},
    **{name: f"-/{name}" for name in ["cluster", "sign-in", "import", "changes", "webhooks"]},
    "docs": "-/docs#create_link",
    "visit-404": "unknown",
    "visit-410": "careers",
    "visit-blocked": "phish",
    "visit-password": "preview",
    "visit-preview": "spring+",
}


def fill(sandbox: Sandbox, urls: list[str]) -> None:
    """Creates links and past clicks, through a router whose clock is set back."""
    clock = sandbox.folder / "clock"
    clock.write_bytes(KNOBS.pack(0))
    shim = {"LD_PRELOAD": str(TERSE.with_name("libterse_jepsen_shim.so"))}
    router = sandbox.router(environment=shim | {"JEPSEN_CONTROL": str(clock)})

    def post(path: str, body: object) -> None:
        router.api(sandbox.admin_key, "POST", path, body)

    for day in range(29, -1, -1):
        with clock.open("r+b") as file:
            file.write(KNOBS.pack(-day * DAY))
        if day == 29:
            post("/batch", {"links": [{"url": url} for url in urls]})
            post("/links", {"url": "https://bad.example/sign-in", "alias": "phish"})
            for link in SHOWN:
                post("/links", {"url": f"https://shop.example/2027/{link['alias']}"} | link)
        for _ in range(random.randint(90, 160) + 520 // (1 + abs(day - 9))):
            headers = {
                "User-Agent": random.choice(AGENTS),
                "X-Country": random.choice(COUNTRIES),
                "X-Forwarded-For": f"10.0.{random.randrange(12)}.{random.randrange(256)}",
            }
            if host := random.choice(REFERRERS):
                headers["Referer"] = f"https://{host}/"
            router.visit(random.choice(["spring"] * 4 + ["menu"]), headers)
    groups = {"marketing": "editor", "marketing-leads": "manager", "staff": "viewer"}
    post("/owners", {"name": "marketing", "groups": groups, "max_links": 5000})
    post("/owners", {"name": "support", "groups": {"staff": "viewer", "help-desk": "editor"}})
    post("/keys", {"owner": "marketing", "role": "editor", "name": "Newsletter tool"})
    post("/domains", {"host": "go.example", "home_url": "https://shop.example/", "length": 5})
    limits = {"expires_in": "90d", "domains": ["go.example"]}
    post("/keys", {"owner": "marketing", "role": "viewer", "name": "Agency"} | limits)
    post("/reports", {"code": "phish", "reason": "It asks for the password of my bank."})
    post("/rules", {"pattern": "bad.example", "action": "block"})
    router.process.terminate()
    router.process.wait()


def change(sandbox: Sandbox, router: Server) -> None:
    """Gives some links a history, of which one webhook is told and another fails to be."""

    def api(method: str, path: str, body: object = None) -> None:
        router.api(sandbox.admin_key, method, path, body)

    broken = sandbox.receiver()
    broken.status = 503
    for receiver in [sandbox.receiver(), broken]:
        api("POST", "/webhooks", {"url": receiver.url})
    api("POST", "/links", {"url": "https://shop.example/w", "alias": "winter", "tags": ["old"]})
    api("POST", "/bulk", {"action": "disable", "tag": "old"})
    api("DELETE", "/links/winter")
    api("PATCH", "/links/menu", {"url": "https://shop.example/menu.pdf", "title": "Menu"})


def tour(page: Page, router: Server, urls: list[str], hook: str) -> Iterator[str]:
    """Yields the name of each state of the page."""
    for name, path in PAGES.items():
        page.goto(f"{router.url}/{path}")
        yield name

    page.goto(f"{router.url}/-/")
    page.get_by_label("Destination URL").fill(urls[0])
    for fold in page.locator("form summary").all():
        fold.click()
    page.get_by_label("Alias").fill("spring")
    page.keyboard.press("Enter")
    page.locator("[aria-invalid]").wait_for()
    yield "refused"

    page.goto(f"{router.url}/-/import")
    sheet = "\n".join(["Long URL\tBudget", *urls[:8], "ftp://a.example/"]).encode()
    page.locator("#file").set_input_files({"name": "a.tsv", "mimeType": "", "buffer": sheet})
    page.get_by_label("Refused rows").wait_for()
    yield "import-preview"

    page.goto(f"{router.url}/-/links/winter/history")
    page.get_by_role("link", name="undo its whole operation").click()
    page.get_by_role("button", name="Undo").wait_for()
    yield "undo-operation"
    page.get_by_role("button", name="Undo").click()
    page.get_by_label("Links left alone").wait_for()
    yield "undone"

    page.goto(f"{router.url}/-/webhooks")
    page.get_by_label("URL").fill(hook)
    page.keyboard.press("Enter")
    page.get_by_label("The new secret").wait_for()
    yield "webhook-added"


def tour_as_people(page: Page, sandbox: Sandbox) -> Iterator[str]:
    """Yields the states of single sign-on, and leaves the page signed in with the admin's key."""
    provider = Provider(sandbox)
    provider.add_user("visitor")
    provider.add_user("alexandra.lindqvist", "marketing-leads", "help-desk")
    console = provider.router().url

    page.context.clear_cookies()
    page.goto(f"{console}/-/sign-in")
    yield "sign-in-sso"
    sign_on(page, f"{console}/-/", "visitor")
    yield "no-team"

    page.context.clear_cookies()
    page.goto(f"{console}/-/oidc/start?challenge={'0' * 64}")
    log_in(page, "alexandra.lindqvist")
    page.locator("#sign-in-code").wait_for()
    yield "sign-in-code"

    page.context.clear_cookies()
    sign_on(page, f"{console}/-/", "alexandra.lindqvist")
    page.get_by_label("Destination URL").fill("https://shop.example/autumn")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Details").click()
    page.get_by_text("Created by").wait_for()
    yield "persons-link"
    page.get_by_label("Switch team").click()
    yield "switcher"
    for name, path in [("team", "owners"), ("team-keys", "keys")]:
        page.goto(f"{console}/-/{path}")
        yield name

    page.context.clear_cookies()
    sign_in(page, console, sandbox.admin_key)
    page.goto(f"{console}/-/sessions?person=alexandra.lindqvist@corp.example")
    yield "sessions"
    page.goto(f"{console}/-/owners/marketing/transfer")
    page.get_by_label("New owner").fill("support")
    page.keyboard.press("Enter")
    page.get_by_text("The transfer is done").wait_for()
    yield "transferred"


def main(folder: Path, urls: list[str]) -> None:
    random.seed(1)
    with (
        Sandbox() as sandbox,
        sync_playwright() as playwright,
        launch(playwright, sandbox) as browser,
    ):
        sandbox.cluster(ranges=16)
        fill(sandbox, random.sample(urls, min(len(urls), 200)))
        router = sandbox.router("--base-url", "https://sho.rt")
        change(sandbox, router)
        page = browser.new_page(user_agent=CHROME, locale="en-GB")
        sign_in(page, router.url, sandbox.admin_key)

        def shoot(name: str) -> None:
            for width, size in [("phone", PHONE), ("desktop", DESKTOP)]:
                page.set_viewport_size(size)
                for scheme in ("light", "dark"):
                    page.emulate_media(color_scheme=scheme)
                    page.screenshot(path=folder / f"{name}-{width}-{scheme}.png", full_page=True)

        for name in tour(page, router, urls, sandbox.receiver().url):
            shoot(name)
        for name in tour_as_people(page, sandbox):
            shoot(name)

        page.goto(f"{router.url}/-/cluster")
        sandbox.node("--join", sandbox.join, "--zone", "a")
        page.locator(".strip .arriving").first.wait_for(timeout=120_000)
        page.get_by_role("button", name="Pause").click()
        shoot("cluster-growing")

        for node in sandbox.nodes:
            node.kill()
        until("the lease to lapse", lambda: router.visit("unknown")[0] == 503)
        for name, path in [("visit-503", "unknown"), ("outage", "-/links")]:
            page.goto(f"{router.url}/{path}")
            shoot(name)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [folder]:
            main(Path(folder), [f"https://shop.example/products/{n}" for n in range(200)])
        case [folder, file]:
            main(Path(folder), Path(file).read_text().split())
        case _:
            sys.exit(__doc__)

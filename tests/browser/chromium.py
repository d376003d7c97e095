"""The system's Chromium, which can reach a sandbox and 127.0.0.1, and nothing else."""

import shutil

from playwright.sync_api import Browser, Page, Playwright, ViewportSize

from cluster import Sandbox

PHONE: ViewportSize = {"width": 360, "height": 740}
DESKTOP: ViewportSize = {"width": 1280, "height": 800}


def launch(playwright: Playwright, sandbox: Sandbox) -> Browser:
    """Maps `.example` hosts to a stub site, and `.test` hosts to the sandbox over plain HTTP."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        raise FileNotFoundError("chromium is missing: run `scripts/setup browser`")
    rules = f"MAP *.example {sandbox.site()}, MAP *.test {sandbox.host}, MAP * ~NOTFOUND"
    # `terse login` waits for the browser on 127.0.0.1.
    direct = f"EXCLUDE {sandbox.host}, EXCLUDE {sandbox.second_host}, EXCLUDE 127.0.0.1"
    flags = ["--no-proxy-server", f"--host-resolver-rules={rules}, {direct}"]
    return playwright.chromium.launch(executable_path=program, args=flags)


def sign_in(page: Page, url: str, key: str) -> None:
    page.goto(f"{url}/")
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()

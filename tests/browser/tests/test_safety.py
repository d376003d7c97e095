"""Markup stays text, other origins change nothing, and roles hold."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from chromium import PHONE, sign_in
from cluster import CHROME, until

# It leaves any attribute or text element that it is not escaped in, and fits in a tag.
MARKUP = "'\"></title></textarea><img id=pwned src=x onerror=alert(1)>"


def assert_is_text(page, must_show=MARKUP):
    page.wait_for_load_state()
    values = page.locator("input, textarea").evaluate_all("all => all.map(it => it.value)")
    assert must_show in " ".join([page.locator("body").text_content(), *values]), page.url
    assert page.locator("#pwned, [onerror]").count() == 0, page.url
    width = page.evaluate("document.documentElement.scrollWidth")
    assert width <= PHONE["width"], f"{page.url} does not fit a phone"


def test_markup_is_text_on_every_page(page, router, admin, provoked):
    provoked.update([404, 422])
    page.set_viewport_size(PHONE)
    key = admin("POST", "/keys", {"owner": MARKUP[:-1], "role": "admin", "name": MARKUP})["key"]
    sign_in(page, router.url, key)

    def api(*call):
        return router.api(key, *call)

    url = f"https://a.example/{MARKUP}?{MARKUP}#{MARKUP}"
    options = {"title": MARKUP, "tags": [MARKUP], "fallback_url": url}
    link = api("POST", "/links", {"url": url, "targets": [{"url": url, "weight": 1}]} | options)
    code = link["code"]
    api("POST", "/reports", {"code": code, "reason": MARKUP})
    api("POST", "/domains", {"host": "markup.test", "home_url": url})
    # A host cannot hold angle brackets, but it can hold these.
    for referrer in [MARKUP, f"https://{MARKUP}/", f"https://b.example/{MARKUP}", "http://a\"&b'/"]:
        router.visit(code, {"User-Agent": CHROME + MARKUP, "Referer": referrer})
    for path in [f"/links/{code}/stats", f"/stats?tag={quote(MARKUP)}"]:
        until("the clicks", lambda path=path: api("GET", path)["clicks"] == 4)

    asked = quote(MARKUP, safe="")
    for path in [
        *("-/", "-/links", "-/overview", "-/keys", "-/reports", f"{code}+"),
        *(f"-/links/{code}", f"-/links/{code}/edit", f"-/links?q={asked}&tag={asked}"),
        *(f"-/links?owner={asked}", f"-/overview?tag={asked}", f"-/sign-in?next={asked}"),
    ]:
        page.goto(f"{router.url}/{path}")
        assert_is_text(page)
    for path, shown in [
        (f"-/?made={code}", link["url"]),
        (f"-/links/{code}", "b.example"),
        (f"-/links/{code}/delete", code),
        (f"-/links/{asked}", "Nothing is here"),
        (f"-/links?cursor={asked}&done={asked}", "Links"),
        ("-/domains", link["url"]),
        ("-/domains/markup.test", link["url"]),
        ("-/cluster", "Cluster"),
        ("-/docs", "API reference"),
        (asked, "No such link"),
    ]:
        page.goto(f"{router.url}/{path}")
        assert_is_text(page, shown)

    for path, label, button in [
        ("", "Destination URL", "Shorten"),
        ("keys", "Owner", "Create a key"),
        ("domains", "Host", "Add"),
        ("rules", "Hosts", "Block"),
    ]:
        page.goto(f"{router.url}/-/{path}")
        page.get_by_label(label, exact=True).fill(MARKUP * 2)
        page.get_by_role("button", name=button).click()
        expect(page.get_by_label(label, exact=True)).to_have_attribute("aria-invalid", "true")
        assert_is_text(page)

    cell = '"' + MARKUP.replace('"', '""') + '"'
    sheet = f"url,title,tags,{cell}\nhttps://a.example/,{cell},{cell},\n{cell},,,\n"
    page.goto(f"{router.url}/-/import")
    file = {"name": MARKUP, "mimeType": "text/csv", "buffer": sheet.encode()}
    page.get_by_label("File", exact=True).set_input_files(file)
    expect(page.get_by_label("Refused rows")).to_be_visible()
    expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible()
    assert_is_text(page)


def test_markup_is_text_in_history_changes_and_webhooks(page, sandbox, router, admin, provoked):
    provoked.add(422)
    page.set_viewport_size(PHONE)
    key = admin("POST", "/keys", {"owner": MARKUP[1:], "role": "editor", "name": MARKUP})["key"]
    sign_in(page, router.url, key)

    def api(*call):
        return router.api(key, *call)

    # The longest alias, which has nowhere to break.
    code, url = "w" * 64, f"https://a.example/{MARKUP}?{MARKUP}#{MARKUP}"
    link = api("POST", "/links", {"url": url, "alias": code, "title": MARKUP, "tags": [MARKUP]})
    operation = api("POST", "/bulk", {"action": "disable", "tag": MARKUP})["operation"]
    api("DELETE", f"/links/{code}")
    webhook = api("POST", "/webhooks", {"url": f"{sandbox.receiver().url}/{MARKUP}?{MARKUP}"})

    for path, shown in [
        (f"links/{code}/history", MARKUP),
        (f"links/{code}/erase", code),
        (f"links?state=deleted&tag={quote(MARKUP, safe='')}", link["url"].partition("//")[2]),
        (f"changes?span={quote(MARKUP, safe='')}", MARKUP),
        ("webhooks", MARKUP[1:]),
        (f"webhooks/{webhook['id']}/delete", webhook["url"]),
        (f"operations/{operation}/undo", operation),
    ]:
        page.goto(f"{router.url}/-/{path}")
        assert_is_text(page, shown)
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_label("Links left alone")).to_be_visible()
    assert_is_text(page, code)
    api("DELETE", f"/webhooks/{webhook['id']}")

    page.goto(f"{router.url}/-/webhooks")
    page.get_by_label("URL").fill(MARKUP)
    page.get_by_role("button", name="Add a webhook").click()
    expect(page.get_by_label("URL")).to_have_attribute("aria-invalid", "true")
    assert_is_text(page)


def test_the_policy_stops_what_would_get_past_escaping(editor, router, api):
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    injected = "<script>ran = 1</script><script src='http://a.example/x.js'></script>"

    def inject(route):
        response = route.fetch()
        route.fulfill(response=response, body=response.text() + injected)

    for path in ["-/links", f"{code}+"]:
        editor.route(f"{router.url}/{path}", inject)
        policy = editor.goto(f"{router.url}/{path}").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert editor.evaluate("window.ran") is None
        assert sum("Content Security Policy" in it for it in editor.complaints) >= 2
        editor.complaints.clear()


# Browsers send Sec-Fetch-Site to the first, and only Origin to the second.
@pytest.mark.parametrize("name", [None, "console.test"])
def test_a_change_from_another_origin_is_refused(page, sandbox, router, key, api, provoked, name):
    provoked.add(403)
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    console = router.url.replace(sandbox.host, name or sandbox.host)
    sign_in(page, console, key["key"])

    # Another port is the same site, so the cookie goes along.
    elsewhere = f"http://{name or sandbox.host}:19999/"
    form = f"<form method=post action='{console}/-/links/{code}/delete'><button>Win</button></form>"
    page.route(f"{elsewhere}**", lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(elsewhere)
    page.get_by_role("button", name="Win").click()
    expect(page.get_by_role("alert")).to_contain_text("from the console's own pages")
    assert router.visit(code)[0] == 302

    page.goto(f"{console}/-/links/{code}/delete")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("The link is deleted.")).to_be_visible()


def cookie_of(router, key):
    response, _ = router.request("POST", "/-/sign-in", f"key={key}")
    return {"Cookie": response.getheader("Set-Cookie").partition(";")[0]}


def test_each_page_and_change_needs_its_role(router, admin, key, api):
    link = api("POST", "/links", {"url": "https://a.example/"})
    admin("POST", "/reports", {"code": link["code"], "reason": "Spam"})
    own, report = f"links/{link['code']}", f"reports/{link['code']}"
    verbs = ["edit", "disable", "enable", "delete", "undo", "erase"]
    for_readers = [("GET", own), ("GET", f"{own}/history")]
    for_owner = [("GET", f"{own}/{page}") for page in ["edit", "delete", "erase"]]
    for_owner += [("POST", f"{own}/{verb}") for verb in verbs]
    for_editors = [("POST", ""), ("GET", "import"), ("POST", "import"), *for_owner]
    for path in ["webhooks", f"operations/{'0' * 20}/undo"]:
        for_editors += [("GET", path), ("POST", path)]
    forms = ["keys", f"keys/{key['id']}/revoke", "domains", "domains/default", "rules"]
    forms += ["domains/default/delete", f"{report}/delete"]
    for_admins = [(method, path) for path in forms for method in ["GET", "POST"]]
    for_admins += [("GET", "reports"), ("GET", "cluster"), ("POST", "rules/delete")]
    for_admins += [("POST", f"{report}/dismiss"), ("POST", f"{own}/unblock")]

    viewer = admin("POST", "/keys", {"owner": key["owner"], "role": "viewer"})["key"]
    stranger = admin("POST", "/keys", {"owner": "stranger", "role": "editor"})["key"]
    for headers, calls, status in [
        ({}, for_readers + for_editors + for_admins + [("GET", "export"), ("GET", "changes")], 303),
        (cookie_of(router, viewer), for_editors + for_admins, 403),
        (cookie_of(router, key["key"]), for_admins, 403),
        (cookie_of(router, stranger), for_readers + for_owner, 404),
    ]:
        for method, path in calls:
            # Were a role not checked, this still could not register a webhook.
            url = "" if path == "webhooks" else "https://b.example/"
            body = f"url={url}" if method == "POST" else None
            response, _ = router.request(method, f"/-/{path}", body, headers)
            assert response.status == status, (method, path)
            assert response.getheader("Location", "/-/sign-in").startswith("/-/sign-in")

    of_owner = f"?owner={key['owner']}"
    for path in ["links", "export", "changes", f"links{of_owner}", f"export{of_owner}"]:
        _, text = router.request("GET", f"/-/{path}", None, cookie_of(router, stranger))
        assert link["code"] not in text
    assert router.visit("api/v1/me", cookie_of(router, viewer))[0] == 401
    assert api("GET", "/links")["links"] == [link]

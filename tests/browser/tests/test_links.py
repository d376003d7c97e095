import csv
import re

from playwright.sync_api import expect

from chromium import sign_in


def short_code(page):
    return page.locator("#short-url").inner_text().rpartition("/")[2]


def test_create_copy_follow_and_edit_by_keyboard(editor, router):
    editor.context.grant_permissions(["clipboard-read", "clipboard-write"])
    expect(editor.get_by_label("Destination URL")).to_be_focused()
    editor.keyboard.type("http://shop.example/spring?a=1")
    editor.keyboard.press("Enter")
    copy = editor.get_by_label("Your new link").get_by_role("button")
    expect(copy).to_be_focused()
    editor.keyboard.press("Enter")
    expect(copy).to_have_text("Copied")
    code = short_code(editor)
    assert editor.evaluate("navigator.clipboard.readText()") == f"{router.url}/{code}"

    editor.keyboard.press("Tab")
    with editor.expect_download() as download:
        editor.keyboard.press("Enter")
    assert download.value.suggested_filename == f"{code}.png"
    assert download.value.path().read_bytes().startswith(b"\x89PNG")

    editor.locator("#short-url").press("Enter")
    expect(editor.locator("body")).to_have_text("Arrived at shop.example/spring?a=1")

    editor.goto(f"{router.url}/-/links")
    editor.get_by_label(f"Change {code}").press("Enter")
    editor.keyboard.press("Tab")
    editor.keyboard.press("Enter")
    editor.get_by_label("Destination URL").fill("http://shop.example/summer")
    editor.keyboard.press("Enter")
    expect(editor.get_by_text("Saved.")).to_be_visible()
    editor.locator("#short-url").press("Enter")
    expect(editor.locator("body")).to_have_text("Arrived at shop.example/summer")


def test_a_fault_is_beside_its_field_and_every_option_is_kept(editor, api, admin, provoked):
    provoked.add(409)
    admin("POST", "/domains", {"host": "go.test"})
    admin("POST", "/links", {"url": "https://a.example/", "alias": "taken", "domain": "go.test"})
    editor.reload()
    for fold in ["More options", "Expiry, visit limit", "Targets by", "UTM fields"]:
        editor.get_by_text(fold).click()
    typed = {
        "Destination URL": "shop.example/sale",
        "Alias": "taken",
        "Tags": "spring, print",
        "Expires": "2090-03-01T08:30",
        "Visit limit": "5",
        "Password": "open sesame",
        "Goes to": "https://shop.example/de",
        "Country": "DE, AT",
        "Campaign": "a b",
    }
    for label, text in typed.items():
        editor.get_by_label(label, exact=True).fill(text)
    editor.get_by_label("Domain").select_option("go.test")
    editor.get_by_role("button", name="Create the link").click()

    alias = editor.get_by_label("Alias")
    expect(alias).to_have_accessible_description(re.compile("taken"))
    expect(alias).to_be_focused()
    for label, text in typed.items():
        expect(editor.get_by_label(label, exact=True).first).to_have_value(text)

    alias.fill("free")
    editor.keyboard.press("Enter")
    editor.get_by_role("link", name="Details").click()
    expect(editor.locator("#expires")).to_have_text("1 Mar 2090, 08:30")
    link = api("GET", "/links/free?domain=go.test")
    assert link["url"] == "https://shop.example/sale?utm_campaign=a+b"
    assert link["expires_at"] == "2090-02-28T23:30:00Z", "Tokyo is nine hours ahead"
    assert (link["tags"], link["max_visits"], link["protected"]) == (["print", "spring"], 5, True)
    [target] = link["targets"]
    assert target["url"] == "https://shop.example/de?utm_campaign=a+b"
    assert target["country"] == ["AT", "DE"]

    editor.get_by_role("link", name="Edit").click()
    editor.get_by_label("Title").fill("Sale")
    editor.keyboard.press("Enter")
    expect(editor.get_by_text("Saved.")).to_be_visible()
    edited = api("GET", "/links/free?domain=go.test")
    assert edited == link | {"title": "Sale", "updated_at": edited["updated_at"]}


def test_an_edit_does_not_silently_undo_another(editor, router, api, provoked):
    provoked.add(412)
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    editor.goto(f"{router.url}/-/links/{code}/edit")
    api("PATCH", f"/links/{code}", {"url": "https://b.example/"})
    editor.get_by_label("Title").fill("Mine")
    editor.keyboard.press("Enter")
    expect(editor.get_by_role("alert")).to_contain_text("Somebody changed this link")
    expect(editor.get_by_label("Title")).to_have_value("Mine")
    assert router.visit(code) == (302, "https://b.example/")

    editor.get_by_role("button", name="Save").click()
    expect(editor).to_have_url(re.compile(f"/-/links/{code}(\\?|$)"))
    link = api("GET", f"/links/{code}")
    assert (link["title"], link["url"]) == ("Mine", "https://b.example/")


def test_the_list_searches_filters_pages_and_exports(editor, router, api):
    editor.get_by_role("link", name="Links", exact=True).click()
    expect(editor.get_by_text("No links yet")).to_be_visible()
    # More than one part of an export.
    links = [{"url": f"https://a.example/{n}", "title": f"=Item {n}."} for n in range(1000)]
    api("POST", "/batch", {"links": links})
    api("POST", "/batch", {"links": [{"url": "https://b.example/", "tags": ["a&b"]}] * 60})

    editor.reload()
    rows = editor.locator(".rows .name")
    editor.get_by_role("link", name="a&b").first.click()
    expect(editor.get_by_label("Tag")).to_have_value("a&b")
    expect(rows).to_have_count(50)
    first_page = rows.all_inner_texts()
    editor.get_by_role("link", name="Older links").click()
    expect(rows).to_have_count(10)
    assert len({*first_page, *rows.all_inner_texts()}) == 60

    editor.get_by_label("Search").fill("item 123.")
    editor.keyboard.press("Enter")
    editor.get_by_role("link", name="see all links").click()
    editor.get_by_label("Search").fill("item 123.")
    editor.keyboard.press("Enter")
    expect(editor.locator(".rows .title")).to_have_text(["=Item 123."])

    editor.goto(f"{router.url}/-/links")
    editor.get_by_text("Export").click()
    with editor.expect_download() as download:
        editor.get_by_role("link", name="CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        exported = list(csv.DictReader(file))
    assert len({row["code"] for row in exported}) == len(exported) == 1060
    assert not any(row["title"].startswith("=") for row in exported)


def test_disable_enable_and_delete(editor, router, api):
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    editor.goto(f"{router.url}/-/links")
    for verb, status in [("Disable", 410), ("Enable", 302)]:
        editor.get_by_label(f"Change {code}").click()
        editor.get_by_role("button", name=verb).click()
        expect(editor.get_by_role("status")).to_have_text(f"The link is {verb.lower()}d.")
        assert router.visit(code)[0] == status

    editor.get_by_label(f"Change {code}").click()
    editor.get_by_role("link", name="Delete…").click()
    expect(editor.get_by_text("can be restored")).to_be_visible()
    assert router.visit(code)[0] == 302
    editor.get_by_role("button", name="Delete").click()
    expect(editor.get_by_text("No links yet")).to_be_visible()
    assert router.visit(code)[0] == 410


def test_a_visitor_gives_the_password(page, router, api, provoked):
    provoked.add(403)
    code = api("POST", "/links", {"url": "http://a.example/", "password": "sesame"})["code"]
    page.goto(f"{router.url}/{code}")
    page.get_by_label("Password").fill("barley")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).not_to_be_empty()
    page.get_by_label("Password").fill("sesame")
    page.keyboard.press("Enter")
    expect(page.locator("body")).to_have_text("Arrived at a.example/")


def test_it_works_without_a_script(browser, router, key):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        sign_in(page, router.url, key["key"])
        page.get_by_label("Destination URL").fill("https://a.example/plain")
        page.get_by_role("button", name="Shorten").click()
        assert router.visit(short_code(page)) == (302, "https://a.example/plain")

"""A link's history, undo and erase, and the list of changes."""

import re

from playwright.sync_api import expect

from chromium import sign_in
from cluster import CHROME, until


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def actions(page):
    return page.locator(".rows .badge:first-child")


def test_an_edit_is_undone_from_the_history_by_keyboard(editor, router, key, api):
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    api("PATCH", f"/links/{code}", {"url": "https://b.example/", "title": "Mistake"})
    editor.goto(f"{router.url}/-/links/{code}")
    editor.get_by_role("link", name="History").press("Enter")
    current, first = editor.locator(".rows li").nth(0), editor.locator(".rows li").nth(1)
    for text in ["Current", "url", "title", "https://b.example/", key["owner"]]:
        expect(current).to_contain_text(text)
    expect(current.get_by_role("button")).to_have_count(0)
    expect(first).to_contain_text("https://a.example/")

    button(editor, "Restore version 1").press("Enter")
    expect(editor.get_by_text("The link is as it was.")).to_be_visible()
    assert router.visit(code) == (302, "https://a.example/")
    editor.get_by_role("link", name="History").click()
    expect(actions(editor)).to_have_count(3)


def test_an_undo_does_not_silently_replace_a_newer_edit(editor, router, api):
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    api("PATCH", f"/links/{code}", {"url": "https://b.example/"})
    editor.goto(f"{router.url}/-/links/{code}/history")
    api("PATCH", f"/links/{code}", {"url": "https://c.example/"})
    button(editor, "Restore version 1").click()
    expect(editor.get_by_role("status")).to_contain_text("nothing was done")
    expect(actions(editor)).to_have_count(3)
    assert router.visit(code) == (302, "https://c.example/")


def test_a_deleted_link_comes_back_with_its_clicks(editor, router, api):
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    router.visit(code, {"User-Agent": CHROME})
    until("the click", lambda: api("GET", f"/links/{code}/stats")["clicks"] == 1)
    api("DELETE", f"/links/{code}")

    editor.get_by_role("link", name="Links", exact=True).click()
    editor.get_by_role("link", name="Deleted").click()
    editor.get_by_label(f"Restore {code}").click()
    expect(editor.get_by_text("This link is deleted.")).to_be_visible()
    button(editor, "Restore version 1").click()
    expect(editor.get_by_text("The link is as it was.")).to_be_visible()
    assert api("GET", f"/links/{code}/stats")["clicks"] == 1
    assert router.visit(code) == (302, "https://a.example/")

    editor.goto(f"{router.url}/-/links?state=deleted")
    expect(editor.get_by_text("No deleted links")).to_be_visible()


def test_erasing_asks_first_and_leaves_no_destination(editor, router, api):
    code = api("POST", "/links", {"url": "https://a.example/private"})["code"]
    editor.goto(f"{router.url}/-/links/{code}/history")
    editor.get_by_role("link", name="Erase…").click()
    expect(editor.get_by_text("cannot be undone")).to_be_visible()
    assert router.visit(code)[0] == 302
    button(editor, "Erase").click()
    expect(editor.get_by_role("status")).to_have_text("The link is erased.")
    assert router.visit(code)[0] == 410

    for path, shown in [
        ("links?state=deleted", "No deleted links"),
        (f"links/{code}/history", "cannot be undone"),
        ("changes", code),
    ]:
        editor.goto(f"{router.url}/-/{path}")
        expect(editor.get_by_role("main")).to_contain_text(shown)
        expect(editor.get_by_role("button", name="Restore")).to_have_count(0)
        assert "a.example/private" not in editor.content()


def test_a_bulk_change_is_undone_except_where_a_link_changed_since(editor, router, api):
    new = {"url": "https://a.example/", "tags": ["print"]}
    *others, edited = (api("POST", "/links", new)["code"] for _ in range(3))
    bulk = {"action": "disable", "tag": "print"}
    step = api("POST", "/bulk", bulk)
    while step["next"]:
        step = api("POST", "/bulk", bulk | {"cursor": step["next"], "operation": step["operation"]})
    api("PATCH", f"/links/{edited}", {"title": "Since"})

    editor.goto(f"{router.url}/-/links/{others[0]}/history")
    editor.get_by_role("link", name="undo its whole operation").click()
    expect(editor.get_by_role("heading", level=1)).to_contain_text(step["operation"])
    assert router.visit(others[0])[0] == 410
    button(editor, "Undo").click()
    expect(editor.get_by_role("heading", name="The operation is undone")).to_be_visible()
    expect(editor.locator(".totals dd")).to_have_text(["2", "0", "1"])
    assert [router.visit(code)[0] for code in [*others, edited]] == [302, 302, 410]

    editor.get_by_label("Links left alone").get_by_role("link").click()
    expect(editor.get_by_role("heading", level=1)).to_have_text(f"History of {edited}")


def test_an_import_is_undone_from_its_report(editor, router, api):
    sheet = b"code,url\nwrong-1,https://a.example/1\nwrong-2,https://a.example/2\n"
    editor.get_by_role("link", name="Import").click()
    file = {"name": "links.csv", "mimeType": "text/csv", "buffer": sheet}
    editor.get_by_label("File", exact=True).set_input_files(file)
    button(editor, "Import 2 links").click()
    editor.get_by_role("link", name="Undo…").click()
    button(editor, "Undo").click()
    expect(editor.get_by_role("heading", name="The operation is undone")).to_be_visible()
    editor.get_by_role("link", name="See your links").click()
    expect(editor.get_by_text("No links yet")).to_be_visible()


def test_the_changes_are_the_owners_in_order_and_in_pages(editor, router, api, admin):
    editor.get_by_role("link", name="Changes").click()
    expect(editor.get_by_text("No changes")).to_be_visible()
    admin("POST", "/links", {"url": "https://a.example/of-another-owner"})
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    api("PATCH", f"/links/{code}", {"title": "Sale"})
    api("DELETE", f"/links/{code}")
    api("POST", "/batch", {"links": [{"url": "https://b.example/"}] * 50})

    editor.get_by_role("link", name="Last day").click()
    expect(editor.get_by_role("link", name="Last day")).to_have_attribute("aria-current", "true")
    expect(actions(editor)).to_have_text(["create", "edit", "delete", *["create"] * 47])
    editor.get_by_role("link", name="Later changes").click()
    expect(actions(editor)).to_have_text(["create"] * 3)

    editor.go_back()
    editor.get_by_role("link", name=code).first.click()
    expect(editor).to_have_url(re.compile(f"/-/links/{code}/history$"))


def test_a_viewer_sees_the_history_and_is_offered_no_change(page, router, key, api, admin):
    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    api("DELETE", f"/links/{code}")
    viewer = admin("POST", "/keys", {"owner": key["owner"], "role": "viewer"})
    sign_in(page, router.url, viewer["key"])
    page.goto(f"{router.url}/-/links/{code}")
    expect(actions(page)).to_have_text(["delete", "create"])
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    expect(page.get_by_role("link", name=re.compile("Erase|Webhooks"))).to_have_count(0)

"""Webhooks, whose only receiver is on the sandbox's own address."""

import re

import pytest
from playwright.sync_api import expect

from cluster import until


@pytest.fixture
def receiver(sandbox, api):
    yield sandbox.receiver()
    for webhook in api("GET", "/webhooks")["webhooks"]:
        api("DELETE", f"/webhooks/{webhook['id']}")


def await_text(page, router, text):
    def is_shown():
        page.goto(f"{router.url}/-/webhooks")
        return text in page.locator(".rows").inner_text()

    until(f"the list to say {text!r}", is_shown)


def test_add_a_webhook_see_it_deliver_and_delete_it(editor, router, api, receiver):
    editor.get_by_role("link", name="Webhooks").click()
    editor.get_by_label("URL").fill(receiver.url)
    editor.get_by_label("link.clicked").uncheck()
    editor.get_by_label("URL").press("Enter")
    expect(editor.get_by_label("The new secret").get_by_role("button")).to_be_focused()
    secret = editor.locator("#new-secret").inner_text()
    assert secret.startswith("whsec_")
    expect(editor.locator(".rows")).to_contain_text("nothing delivered yet")
    [webhook] = api("GET", "/webhooks")["webhooks"]
    assert webhook["events"] == ["link.created", "link.updated", "link.deleted"]

    code = api("POST", "/links", {"url": "https://a.example/"})["code"]
    await_text(editor, router, "last delivered")
    assert receiver.events[0]["data"]["code"] == code
    assert secret not in editor.content()

    editor.get_by_label(f"Delete the webhook to {receiver.url}").click()
    editor.get_by_role("button", name="Delete").click()
    expect(editor.get_by_role("status")).to_have_text("Removed.")
    assert api("GET", "/webhooks")["webhooks"] == []


def test_a_failing_webhook_says_why_until_it_recovers(editor, router, api, receiver):
    receiver.status = 503
    api("POST", "/webhooks", {"url": receiver.url})
    api("POST", "/links", {"url": "https://a.example/"})
    await_text(editor, router, "Failing")
    expect(editor.locator(".rows p.bad")).to_contain_text("503")
    receiver.status = 204
    await_text(editor, router, "Active")


def test_a_fault_is_beside_its_field_and_the_events_are_kept(editor, api, receiver, provoked):
    provoked.add(422)
    editor.get_by_role("link", name="Webhooks").click()
    url = editor.get_by_label("URL")
    url.fill(receiver.url.replace("http", "ftp"))
    editor.get_by_label("link.clicked").uncheck()
    editor.get_by_role("button", name="Add a webhook").click()
    expect(url).to_have_attribute("aria-invalid", "true")
    expect(url).to_have_accessible_description(re.compile("http"))
    expect(url).to_be_focused()
    expect(editor.get_by_label("link.created")).to_be_checked()
    expect(editor.get_by_label("link.clicked")).not_to_be_checked()
    assert api("GET", "/webhooks")["webhooks"] == []

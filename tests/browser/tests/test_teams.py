import re

import pytest
from playwright.sync_api import expect

from chromium import sign_in
from cluster import until

LINK = {"url": "https://shop.example/"}


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def rows(page):
    return page.locator(".rows > li")


def status_of(router, key):
    return router.visit("api/v1/me", {"Authorization": f"Bearer {key}"})[0]


def test_an_owner_is_added_limited_and_disabled(operator, router, admin):
    operator.get_by_role("link", name="Owners").click()
    operator.get_by_label("Name", exact=True).fill("support")
    operator.get_by_text("More options").click()
    operator.get_by_label("Quota of links").fill("1")
    operator.get_by_label("Groups of editors").fill("help desk\nnight shift")
    operator.get_by_role("button", name="Add").click()
    expect(fact(operator, "Links")).to_have_text("0 of 1 link")
    groups = {"help desk": "editor", "night shift": "editor"}
    assert admin("GET", "/owners/support")["groups"] == groups

    key = admin("POST", "/keys", {"owner": "support", "role": "editor"})["key"]
    code = router.api(key, "POST", "/links", LINK)["code"]
    until("the count", lambda: admin("GET", "/owners/support")["links"] == 1)
    with pytest.raises(RuntimeError, match="quota"):
        router.api(key, "POST", "/links", LINK)

    operator.get_by_label("Disabled").check()
    operator.get_by_role("button", name="Save").click()
    expect(operator.get_by_role("heading", name="support Disabled")).to_be_visible()
    assert (status_of(router, key), router.visit(code)[0]) == (403, 302)
    assert admin("GET", "/owners/support")["groups"] == groups


def test_links_are_transferred_by_tag_and_then_all(operator, router, key, api, new_team, admin):
    tagged = api("POST", "/links", LINK | {"tags": ["spring"]})["code"]
    others = [api("POST", "/links", LINK)["code"] for _ in range(2)]
    for tag, codes, count in [("spring", [tagged], "1 link"), ("", others, "2 links")]:
        heir = new_team()
        operator.goto(f"{router.url}/-/owners/{key['owner']}")
        operator.get_by_role("link", name="Transfer links…").click()
        operator.get_by_label("New owner").fill(heir)
        operator.get_by_label("Only links with this tag").fill(tag)
        operator.get_by_role("button", name="Transfer").click()
        expect(operator.get_by_text(f"{heir} has received {count}.")).to_be_visible()
        received = admin("GET", f"/links?owner={heir}")["links"]
        assert {link["code"] for link in received} == set(codes)
    assert api("GET", "/links")["links"] == []


def test_a_link_names_who_made_and_who_transferred_it(operator, router, key, api, new_team, admin):
    heir, code = new_team(), api("POST", "/links", LINK)["code"]
    operator.goto(f"{router.url}/-/links/{code}")
    operator.get_by_role("link", name="Transfer…").click()
    operator.get_by_label("New owner").fill(heir)
    operator.keyboard.press("Enter")
    expect(operator.get_by_text("The link has its new owner.")).to_be_visible()

    operator.goto(f"{router.url}/-/links/{code}")
    expect(fact(operator, "Owner")).to_have_text(f"{heir} · Transfer…")
    expect(fact(operator, "Created by")).to_have_text(re.compile(rf"\b{key['id']}\b"))
    own = admin("GET", "/me")["key_id"]
    expect(fact(operator, "Last changed by")).to_have_text(re.compile(rf"\b{own}\b"))


def test_a_key_shows_its_limits_and_last_use(operator, router, new_team):
    team = new_team()
    operator.get_by_role("link", name="Keys").click()
    operator.get_by_label("Owner").fill(team)
    operator.get_by_label("Expires after").fill("90d")
    operator.get_by_label("Only these domains").fill("default")
    operator.get_by_role("button", name="Create a key").click()
    key = operator.locator("#new-key").inner_text()

    operator.get_by_label("Keys of").fill(team)
    operator.get_by_role("button", name="Filter").click()
    expect(rows(operator)).to_have_text([re.compile("No use recorded · expires .* only default")])
    router.api(key, "POST", "/links", LINK)
    until("the use", lambda: operator.reload() and "Last used" in rows(operator).inner_text())

    operator.get_by_role("link", name="Revoke all…").click()
    operator.get_by_role("button", name="Revoke").click()
    expect(operator.get_by_role("heading", name="No keys")).to_be_visible()
    assert status_of(router, key) == 401


def test_a_manager_has_only_the_keys_of_their_team(page, router, new_team, key, admin, provoked):
    provoked.update([403, 404])
    team = new_team()
    sign_in(page, router.url, admin("POST", "/keys", {"owner": team, "role": "manager"})["key"])
    page.get_by_role("link", name="Keys").click()
    expect(page.get_by_role("option", name="Admin")).to_have_count(0)
    page.get_by_role("button", name="Create a key").click()
    me = router.api(page.locator("#new-key").inner_text(), "GET", "/me")
    assert (me["owner"], me["role"]) == (team, "editor")
    expect(rows(page).locator(".name")).to_have_text([team, team])

    theirs = [f"keys/{key['id']}/revoke", f"owners/{key['owner']}"]
    for path in [*theirs, "sessions", "audit", "domains"]:
        assert page.goto(f"{router.url}/-/{path}").status in (403, 404), path


def test_a_domain_is_reserved_for_some_owners(operator, router, key, api, new_team, admin):
    outsider = admin("POST", "/keys", {"owner": new_team(), "role": "editor"})["key"]
    admin("POST", "/domains", {"host": "reserved.test"})
    operator.get_by_role("link", name="Domains").click()
    operator.get_by_role("link", name="Edit reserved.test").click()
    operator.get_by_label("Owners that may create links here").fill(key["owner"])
    operator.get_by_role("button", name="Save").click()
    expect(rows(operator).filter(has_text="reserved.test").locator(".badge")).to_have_text(
        "Reserved"
    )

    link = LINK | {"domain": "reserved.test"}
    api("POST", "/links", link)
    with pytest.raises(RuntimeError, match="403"):
        router.api(outsider, "POST", "/links", link)


def test_the_audit_is_filtered(operator, new_team, admin):
    team = new_team()
    admin("PATCH", f"/owners/{team}", {"max_links": 7})
    key = admin("POST", "/keys", {"owner": team, "role": "viewer"})["id"]
    admin("DELETE", f"/keys/{key}")
    admin("POST", "/domains", {"host": "audited.test"})
    admin("POST", "/rules", {"pattern": "audited.example", "action": "block"})

    def expect_found(headlines, words="", kind="Any kind", owner=""):
        operator.get_by_role("searchbox").fill(words)
        operator.get_by_label("Kind").select_option(label=kind)
        operator.get_by_label("Owner").fill(owner)
        operator.get_by_role("button", name="Search").click()
        expect(rows(operator).locator(".name")).to_have_text(headlines)

    operator.get_by_role("link", name="Audit").click()
    of_key = [f"Revoked key {key} of {team}", f"Added key {key} of {team}"]
    expect_found([*of_key, f"Changed owner {team}", f"Added owner {team}"], owner=team)
    expect_found(of_key, kind="Keys", owner=team)
    expect_found(["Added 1 rule", "Added domain audited.test"], words="audited")
    admin("DELETE", "/domains/audited.test")
    admin("DELETE", "/rules?pattern=audited.example")

//! History, undo and erasing, on real clusters.

mod changes;
mod commands;
mod import;
mod operations;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use terse_client::{Client, LinkAction};
use terse_testkit::{Spec, until};

use crate::api::caller::{Caller, OTHER_PAGE, PAGE, small, text};
use crate::cluster::{TestCluster, each};

const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";

/// Clicks are stored and rolled up at once.
pub fn with_quick_clicks(spec: Spec) -> Spec {
    spec.with_router_flags(&["--click-flush", "100ms"]).with_node_flags(&["--rollup-every", "1s"])
}

/// Visits a link as a person, and waits until the link shows `total` clicks.
pub async fn click(caller: &Caller, code: &str, total: u64) {
    caller.with_header("user-agent", BROWSER).visit(code).await.unwrap();
    let is_counted = async || {
        let clicks = caller.get(&format!("/links/{code}")).await.expect(200)["clicks"].clone();
        ensure!(clicks == total, "it has {clicks}");
        Ok(())
    };
    until("a click to be counted", is_counted).await.unwrap();
}

/// Waits until a node has rolled up all clicks.
pub async fn await_rollups(cluster: &TestCluster) {
    let is_empty = async || {
        ensure!(cluster.nodes[0].metrics().await?.sum("terse_click_inbox_bytes", &[]) == 0.0);
        Ok(())
    };
    until("the inbox to be empty", is_empty).await.unwrap();
}

async fn undo(caller: &Caller, code: &str, body: Value) -> crate::api::caller::Answer {
    caller.post(&format!("/links/{code}/undo"), body).await
}

async fn actions(client: &Client, code: &str) -> Vec<LinkAction> {
    client.history(code).all().await.unwrap().into_iter().map(|it| it.action).collect()
}

#[tokio::test]
async fn every_change_is_kept_with_its_author_and_can_be_undone_with_its_clicks() {
    let cluster = TestCluster::start(with_quick_clicks(small())).await;
    let [admin, other] = Caller::admins(&cluster);
    let key = json!({"owner": "ann", "role": "editor", "name": "Ann's laptop"});
    let key = admin.post("/keys", key).await.expect(201);
    let ann = admin.with_key(key["key"].as_str());
    let code = &text(&ann.post("/links", json!({"url": PAGE})).await.expect(201)["code"]);
    let path = &format!("/links/{code}");
    undo(&ann, code, Value::Null).await.assert_problem(409, "never been changed");
    click(&ann, code, 1).await;

    ann.patch(path, json!({"url": OTHER_PAGE, "password": "open sesame"})).await.expect(200);
    ann.patch(path, json!({"disabled": true})).await.expect(200);
    ann.delete(path).await.expect(204);
    assert_eq!(other.visit(code).await, Err(410));
    assert_eq!(ann.all("/links?state=deleted", "links", "url").await, [OTHER_PAGE]);
    assert_eq!(ann.all("/links?limit=9", "links", "url").await, [""; 0]);
    admin.delete(&format!("/keys/{}", text(&key["id"]))).await.expect(204);

    let history = other.get(&format!("{path}/history")).await.expect(200);
    assert!(!history.to_string().contains("argon2"), "{history}");
    let summary =
        |it: &Value| json!([it["version"], it["action"], it["link"]["url"], it["by"]["name"]]);
    assert_eq!(
        Vec::from_iter(history["versions"].as_array().unwrap().iter().map(summary)),
        [
            json!([4, "delete", null, "Ann's laptop"]),
            json!([3, "disable", OTHER_PAGE, "Ann's laptop"]),
            json!([2, "edit", OTHER_PAGE, "Ann's laptop"]),
            json!([1, "create", PAGE, "Ann's laptop"]),
        ]
    );
    let paged = admin.all(&format!("{path}/history?limit=3"), "versions", "action").await;
    assert_eq!(paged, ["delete", "disable", "edit", "create"]);

    let ann = admin.enrol("ann", "editor").await;
    let back = undo(&ann, code, Value::Null).await.expect(200);
    assert_eq!(
        json!([back["disabled"], back["protected"], back["clicks"]]),
        json!([true, true, 1])
    );
    undo(&ann, code, json!({})).await.assert_problem(409, "version 4 is a deletion");
    undo(&ann, code, json!({"to": 9})).await.assert_problem(422, "from 1 to 5");
    undo(&ann.with_header("if-match", "\"4\""), code, json!({"to": 1})).await.expect(412);
    assert_eq!(undo(&ann, code, json!({"to": 1})).await.header("etag"), Some("\"6\""));
    assert_eq!(other.visit(code).await.as_deref(), Ok(PAGE));
    click(&ann, code, 2).await;
    assert_eq!(ann.all("/links?state=deleted", "links", "url").await, [""; 0]);
}

#[tokio::test]
async fn an_alias_keeps_the_clicks_and_the_history_of_its_links_apart() {
    let cluster = TestCluster::start(with_quick_clicks(small())).await;
    let [admin, _] = Caller::admins(&cluster);
    let (ann, bob) = (admin.enrol("ann", "editor").await, admin.enrol("bob", "editor").await);
    ann.post("/links", json!({"url": PAGE, "alias": "sale"})).await.expect(201);
    click(&ann, "sale", 1).await;
    click(&ann, "sale", 2).await;
    ann.delete("/links/sale").await.expect(204);
    await_rollups(&cluster).await;
    ann.post("/links", json!({"url": OTHER_PAGE, "alias": "sale"})).await.expect(201);
    click(&ann, "sale", 1).await;
    assert_eq!(undo(&ann, "sale", json!({"to": 1})).await.expect(200)["clicks"], 2);
    assert_eq!(undo(&ann, "sale", json!({})).await.expect(200)["clicks"], 1);

    ann.delete("/links/sale").await.expect(204);
    let for_bob = json!({"links": [{"code": "sale", "url": PAGE, "owner": "bob"}]});
    admin.post("/import?overwrite=true", for_bob).await.expect(200);
    assert_eq!(bob.all("/links/sale/history?limit=9", "versions", "action").await, ["import"]);
    undo(&bob, "sale", json!({"to": 1})).await.assert_problem(409, "no longer kept");
    ann.get("/links/sale/history").await.expect(404);
}

#[tokio::test]
async fn an_undo_obeys_rules_and_blocks_and_gives_back_no_visit() {
    let cluster = TestCluster::start(small()).await;
    let [admin, _] = Caller::admins(&cluster);
    let ann = admin.enrol("ann", "editor").await;
    let link = json!({"url": "https://old.example/", "alias": "ticket", "max_visits": 3});
    ann.post("/links", link).await.expect(201);
    ann.patch("/links/ticket", json!({"url": PAGE})).await.expect(200);
    ann.with_header("user-agent", BROWSER).visit("ticket").await.unwrap();
    ann.delete("/links/ticket").await.expect(204);
    assert_eq!(undo(&ann, "ticket", json!({"to": 1})).await.expect(200)["visits_left"], 2);
    ann.with_header("user-agent", BROWSER).visit("ticket").await.unwrap();
    assert_eq!(undo(&ann, "ticket", json!({"to": 2})).await.expect(200)["visits_left"], 1);

    admin.post("/rules", json!({"pattern": "old.example", "action": "block"})).await.expect(200);
    undo(&ann, "ticket", json!({"to": 1})).await.assert_problem(422, "url: ");

    admin.patch("/links/ticket", json!({"blocked": true})).await.expect(200);
    for caller in [&ann, &admin] {
        undo(caller, "ticket", json!({})).await.assert_problem(403, "cannot lift a block");
    }
    ann.patch("/links/ticket", json!({"title": "New"})).await.expect(200);
    assert_eq!(undo(&ann, "ticket", json!({"to": 2})).await.expect(200)["blocked"], true);
    ann.delete("/links/ticket").await.expect(204);
    undo(&ann, "ticket", json!({"to": 2})).await.assert_problem(403, "only an admin");
    assert_eq!(undo(&admin, "ticket", json!({"to": 2})).await.expect(200)["blocked"], true);
    let history = actions(&cluster.client(0), "ticket").await;
    assert_eq!(history.iter().filter(|it| **it == LinkAction::Block).count(), 1);
}

#[tokio::test]
async fn a_history_holds_a_hundred_past_versions() {
    let cluster = TestCluster::start(small()).await;
    let [admin, _] = Caller::admins(&cluster);
    admin.post("/links", json!({"url": PAGE, "alias": "busy"})).await.expect(201);
    for edit in 2..=105 {
        admin.patch("/links/busy", json!({"title": edit.to_string()})).await.expect(200);
    }
    let versions = cluster.client(0).history("busy").all().await.unwrap();
    assert_eq!(
        Vec::from_iter(versions.iter().map(|it| it.version)),
        Vec::from_iter((5..=105).rev())
    );
    undo(&admin, "busy", json!({"to": 4})).await.assert_problem(409, "no longer kept");
    assert_eq!(undo(&admin, "busy", json!({"to": 5})).await.expect(200)["title"], "5");
    assert_eq!(changes::read_all(&admin, None).await.0.len(), 106);
}

#[tokio::test]
async fn an_erased_link_leaves_nothing_and_never_comes_back() {
    let cluster = TestCluster::start(with_quick_clicks(small())).await;
    let [admin, other] = Caller::admins(&cluster);
    let url = "https://example.com/patient/12345";
    for is_deleted_first in [false, true] {
        let code = &text(&admin.post("/links", json!({"url": url})).await.expect(201)["code"]);
        let path = &format!("/links/{code}");
        click(&admin, code, 1).await;
        admin.patch(path, json!({"title": "patient 12345"})).await.expect(200);
        admin.post("/reports", json!({"code": code, "reason": url})).await.expect(202);
        if is_deleted_first {
            admin.delete(path).await.expect(204);
        }
        admin.delete(&format!("{path}?erase=true")).await.expect(204);

        assert_eq!(other.visit(code).await, Err(410));
        assert_eq!(actions(&cluster.client(1), code).await, [LinkAction::Erase]);
        undo(&admin, code, json!({"to": 1})).await.assert_problem(410, "erased");
        admin.delete(&format!("{path}?erase=true")).await.assert_problem(410, "erased");
        let again = json!({"links": [{"code": code, "url": url}]});
        let again = admin.post("/import?overwrite=true&force=true", again).await.expect(200);
        assert!(text(&again["results"][0]["error"]["detail"]).contains("erased"), "{again}");
    }
    for path in ["/changes", "/links?state=deleted", "/reports"] {
        let shown = admin.get(path).await.expect(200).to_string();
        assert!(!shown.contains("patient"), "{shown}");
    }
    await_rollups(&cluster).await;
    let stored = crate::backup::stored_items(&cluster).await;
    assert!(!stored.contains("patient") && !stored.contains("Rollup(Link"), "{stored}");
    assert!(stored.contains("Rollup(Owner"), "{stored}");
}

#[tokio::test]
async fn after_its_history_a_generated_code_comes_back_only_with_its_destination() {
    let spec = with_quick_clicks(small()).with_node_flags(&["--keep-history", "1s"]);
    let cluster = TestCluster::start(spec).await;
    let [admin, _] = Caller::admins(&cluster);
    let (ann, bob) = (admin.enrol("ann", "editor").await, admin.enrol("bob", "editor").await);
    let cursor = text(&ann.get("/changes").await.expect(200)["next"]);
    let links = ann.batch(vec![json!({"url": PAGE, "tags": ["t"], "max_visits": 5}); 20]).await;
    let code = &text(&links[0]["code"]);
    click(&ann, code, 1).await;
    await_rollups(&cluster).await;
    let step = ann.post("/bulk", json!({"action": "delete", "tag": "t"})).await.expect(200);

    let has_ended = async || {
        ensure!(ann.all("/links?state=deleted", "links", "code").await.is_empty());
        let changes = ann.get("/changes").await;
        changes.json["changes"]
            .as_array()
            .context("refused")?
            .is_empty()
            .then_some(())
            .context("kept")
    };
    until("the history to end", has_ended).await.unwrap();
    ann.get(&format!("/changes?cursor={cursor}")).await.assert_problem(410, "too old");
    undo(&ann, code, json!({})).await.assert_problem(410, "import it from a backup");
    let operation = format!("/operations/{}/undo", text(&step["operation"]));
    ann.post(&operation, Value::Null).await.assert_problem(410, "older than the history");
    let stored = crate::backup::stored_items(&cluster).await;
    assert!(!stored.contains("example.com") && !stored.contains("Rollup(Link"), "{stored}");

    let import = async |caller: &Caller, url| {
        let body = json!({"links": [{"code": code, "url": url, "max_visits": 5}]});
        caller.post("/import?overwrite=true", body).await.expect(200)["results"][0].clone()
    };
    assert!(text(&import(&ann, OTHER_PAGE).await["error"]["detail"]).contains("last destination"));
    assert_eq!(import(&bob, PAGE).await["error"]["detail"], "code: is taken");
    assert_eq!(import(&ann, PAGE).await["link"]["outcome"], "created");
    assert_eq!(ann.get(&format!("/links/{code}")).await.expect(200)["visits_left"], 4);
    each(&links[1..], async |link| assert_eq!(ann.visit(&text(&link["code"])).await, Err(410)))
        .await;
}

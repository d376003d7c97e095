//! Giving links to another owner.

use anyhow::ensure;
use terse_testkit::until;

use super::browser::log_in;
use super::*;
use crate::api::caller::{OTHER_PAGE, text};
use crate::history::{click, with_quick_clicks};

#[tokio::test]
async fn a_link_takes_its_clicks_and_history_along_and_past_totals_stay() {
    let cluster = TestCluster::start(with_quick_clicks(small())).await;
    let [admin, other] = Caller::admins(&cluster);
    let (ann, bob) = (admin.enrol("ann", "editor").await, other.enrol("bob", "editor").await);
    ann.post("/links", json!({"url": PAGE, "alias": "hers", "tags": ["t"]})).await.expect(201);
    ann.patch("/links/hers", json!({"url": OTHER_PAGE})).await.expect(200);
    click(&other, "hers", 1).await;

    ann.patch("/links/hers", json!({"owner": "bob"})).await.expect(403);
    admin.patch("/links/hers", json!({"owner": "nobody"})).await.assert_problem(422, "owner: ");
    let link = admin.patch("/links/hers", json!({"owner": "bob"})).await.expect(200);
    let owners = json!([link["owner"], link["created_by"]["owner"], link["updated_by"]["owner"]]);
    assert_eq!(owners, json!(["bob", "ann", "admin"]));
    for path in ["/links/hers", "/links/hers/history", "/links/hers/stats"] {
        ann.get(path).await.expect(404);
    }
    assert_eq!(
        bob.all("/links/hers/history?limit=9", "versions", "action").await,
        ["transfer", "edit", "create"]
    );
    assert_eq!(bob.all("/links?tag=t", "links", "code").await, ["hers"]);
    assert_eq!(ann.all("/links?tag=t", "links", "code").await, [""; 0]);

    bob.post("/links/hers/undo", Value::Null).await.assert_problem(403, "undo a transfer");
    click(&other, "hers", 2).await;
    let are_apart = async || {
        for (caller, path, clicks) in [
            (&bob, "/links/hers/stats", 2),
            (&ann, "/stats", 1),
            (&ann, "/stats?tag=t", 1),
            (&bob, "/stats?tag=t", 1),
        ] {
            let stats = caller.get(path).await.expect(200);
            ensure!(stats["clicks"] == clicks, "{path}: {stats}");
        }
        Ok(())
    };
    until("each owner's clicks", are_apart).await.unwrap();
    // What the link has become is no longer its former owner's to see.
    bob.patch("/links/hers", json!({"url": "https://example.com/secret"})).await.expect(200);
    for path in ["/stats", "/changes?since=2020-01-01T00:00:00Z"] {
        assert!(!ann.get(path).await.expect(200).to_string().contains("secret"), "{path}");
    }
    // Nor can an undo give the link to an owner in which the caller has no role.
    assert_eq!(bob.post("/links/hers/undo", json!({"to": 1})).await.expect(200)["owner"], "bob");
}

#[tokio::test]
async fn a_tag_or_an_owner_is_transferred_and_that_can_be_undone() {
    let provider = Provider::start().await;
    let cluster = cluster_with(&provider, &[]).await;
    let [admin, _] = Caller::admins(&cluster);
    for (name, role) in [("ann", "editor"), ("bob", "editor"), ("eve", "viewer")] {
        admin.post("/owners", json!({"name": name, "groups": {"staff": role}})).await.expect(201);
    }
    provider.set_groups("pat", &["staff"]);
    let pat = log_in(&admin, &provider, "pat").await;
    pat.batch((0..30).map(|n| json!({"url": PAGE, "tags": [format!("t{}", n % 3)]}))).await;
    let counts = async || json!([links_of(&admin, "ann").await, links_of(&admin, "bob").await]);

    pat.post("/bulk", json!({"action": "transfer", "tag": "t0", "to": "eve"})).await.expect(403);
    pat.post("/bulk", json!({"action": "transfer", "tag": "t0"})).await.assert_problem(422, "to: ");
    pat.post("/bulk", json!({"action": "transfer", "tag": "t0", "to": "bob"})).await.expect(200);
    admin.patch("/owners/bob", json!({"max_links": 29})).await.expect(200);
    pat.post("/bulk", json!({"action": "transfer", "owner": "ann", "to": "bob"}))
        .await
        .assert_problem(403, "quota");
    assert_eq!(counts().await, json!([20, 10]));
    admin.patch("/owners/bob", json!({"max_links": 30})).await.expect(200);
    let step = admin
        .post("/bulk", json!({"action": "transfer", "owner": "ann", "to": "bob"}))
        .await
        .expect(200);
    assert_eq!(json!([step["changed"], counts().await]), json!([20, [0, 30]]));
    admin
        .post(&format!("/operations/{}/undo", text(&step["operation"])), Value::Null)
        .await
        .expect(200);
    assert_eq!(counts().await, json!([20, 10]));
}

#[tokio::test]
async fn an_alias_that_returns_to_its_owner_shows_nothing_of_anothers_link() {
    let cluster = TestCluster::start(small()).await;
    let [admin, _] = Caller::admins(&cluster);
    let ann = admin.enrol("ann", "editor").await;
    ann.post("/links", named("plan")).await.expect(201);
    ann.delete("/links/plan").await.expect(204);
    let id = text(&admin.post("/operations", Value::Null).await.expect(201)["operation"]);
    let links = json!({"links": [{"url": OTHER_PAGE, "code": "plan"}]});
    admin.post(&format!("/import?overwrite=true&operation={id}"), links).await.expect(200);
    assert_eq!(
        admin.post(&format!("/operations/{id}/undo"), Value::Null).await.expect(200)["undone"],
        1
    );

    let history = ann.get("/links/plan/history").await.expect(200).to_string();
    assert!(history.contains(PAGE) && !history.contains(OTHER_PAGE), "{history}");
    ann.post("/links/plan/undo", json!({"to": 3})).await.expect(409);
    assert_eq!(ann.post("/links/plan/undo", json!({"to": 1})).await.expect(200)["url"], PAGE);
}

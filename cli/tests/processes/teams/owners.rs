//! Owners' settings, keys' limits, reserved domains, and the record of their changes.

use anyhow::ensure;
use futures_util::future::join_all;
use terse_testkit::until;

use super::browser::Browser;
use super::*;
use crate::api::caller::{sorted, text};

/// Has `caller` try every path that gives it a link on `domain`, and expects each to be refused.
/// It must have a deleted link `gone` there, and have deleted `tagged` by `operation`.
async fn assert_no_path_makes_a_link(caller: &Caller, domain: &str, operation: &str, cause: &str) {
    let link = |mut link: Value| {
        link["domain"] = domain.into();
        link
    };
    for new in
        [json!({"url": PAGE}), named("new"), named("gone"), json!({"url": PAGE, "reuse": true})]
    {
        caller.post("/links", link(new.clone())).await.assert_problem(403, cause);
        let keyed = caller.with_header("idempotency-key", &crate::cluster::random_code());
        keyed.post("/links", link(new.clone())).await.assert_problem(403, cause);
        let keyed = caller.with_header("idempotency-key", &crate::cluster::random_code());
        for caller in [caller, &keyed] {
            let results =
                caller.post("/batch", json!({"links": [link(new.clone())]})).await.expect(200);
            assert!(text(&results["results"][0]["error"]["detail"]).contains(cause), "{results}");
        }
    }
    for (code, query) in
        [("new", ""), ("gone", "?overwrite=true&force=true"), ("new", "?dry_run=true")]
    {
        let links = json!({"links": [link(json!({"url": PAGE, "code": code}))]});
        let results = caller.post(&format!("/import{query}"), links).await.expect(200);
        assert!(
            results["results"][0]["error"]["detail"].to_string().contains(cause),
            "{query} {results}"
        );
    }
    caller
        .post(&format!("/links/gone/undo?domain={domain}"), Value::Null)
        .await
        .assert_problem(403, cause);
    let step = caller.post(&format!("/operations/{operation}/undo"), Value::Null).await.expect(200);
    assert!(step["undone"] == 0 && step["skipped"].to_string().contains(cause), "{step}");
    let page =
        Browser::with_key(caller).await.post("/-/", &format!("url={PAGE}&domain={domain}")).await;
    page.assert_says(403, cause);
}

/// Makes and deletes the links that [`assert_no_path_makes_a_link`] needs.
async fn leave_deleted_links(caller: &Caller, domain: &str) -> String {
    let path = format!("/links?domain={domain}");
    caller.post(&path, named("gone")).await.expect(201);
    caller.post(&path, json!({"url": PAGE, "alias": "tagged", "tags": ["t"]})).await.expect(201);
    caller.delete(&format!("/links/gone?domain={domain}")).await.expect(204);
    text(
        &caller.post("/bulk", json!({"action": "delete", "tag": "t"})).await.expect(200)["operation"],
    )
}

#[tokio::test]
async fn a_reserved_domain_takes_links_only_from_its_owners() {
    let cluster = TestCluster::start(small()).await;
    let [admin, other] = Caller::admins(&cluster);
    let (ann, bob) = (other.enrol("ann", "editor").await, other.enrol("bob", "editor").await);
    admin.post("/domains", json!({"host": "a.example"})).await.expect(201);
    bob.post("/links?domain=a.example", named("early")).await.expect(201);
    let operation = leave_deleted_links(&bob, "a.example").await;

    let reserve = async |owners| admin.patch("/domains/a.example", json!({"owners": owners})).await;
    reserve(json!(["nobody"])).await.assert_problem(422, "owners[0]");
    assert_eq!(reserve(json!(["ann"])).await.expect(200)["owners"], json!(["ann"]));
    assert_no_path_makes_a_link(&bob, "a.example", &operation, "reserved").await;
    assert_eq!(bob.get("/domains/a.example").await.expect(200)["owners"], json!([]));
    bob.patch("/links/early?domain=a.example", json!({"title": "Still his"})).await.expect(200);
    ann.post("/links?domain=a.example", named("blackfriday")).await.expect(201);

    admin.delete("/domains/a.example").await.expect(204);
    admin.post("/domains", json!({"host": "a.example"})).await.expect(201);
    bob.post("/links?domain=a.example", named("late")).await.expect(403);
    reserve(Value::Null).await.expect(200);
    bob.post("/links?domain=a.example", named("late")).await.expect(201);
}

#[tokio::test]
async fn a_quota_holds_on_every_path_and_through_splits() {
    let cluster = TestCluster::start(small().with_node_flags(&["--range-size", "64KiB"])).await;
    let [admin, other] = Caller::admins(&cluster);
    let ann = other.enrol("ann", "editor").await;
    let operation = leave_deleted_links(&ann, "default").await;
    admin.patch("/owners/ann", json!({"max_links": 50})).await.expect(200);

    let create =
        async |_| ann.post("/links", json!({"url": crate::cluster::new_url()})).await.status;
    let made = join_all((0..80).map(create)).await.into_iter().filter(|it| *it == 201).count();
    assert!((1..=50).contains(&made), "{made}");
    for n in made..50 {
        assert_eq!(create(n).await, 201);
    }
    assert_no_path_makes_a_link(&ann, "default", &operation, "quota").await;
    admin.post("/links", named("gift")).await.expect(201);
    admin.patch("/links/gift", json!({"owner": "ann"})).await.assert_problem(403, "quota");
    let code = &ann.all("/links?limit=20", "links", "code").await[0];
    ann.patch(&format!("/links/{code}"), json!({"title": "Edits go on"})).await.expect(200);
    admin.delete(&format!("/links/{code}")).await.expect(204);
    assert_eq!([create(0).await, create(0).await], [201, 403]);

    crate::cluster::create_links(&cluster.client(0), 3000).await;
    let has_split = async || {
        let status = cluster.status().await?;
        ensure!(status.ranges.len() > 4 && status.steps.is_empty());
        Ok(())
    };
    until("a range to split", has_split).await.unwrap();
    let is_counted = async || {
        let counts = json!([links_of(&other, "ann").await, links_of(&other, "admin").await]);
        ensure!(counts == json!([50, 3001]), "{counts}");
        Ok(())
    };
    until("the counts of all ranges", is_counted).await.unwrap();
    admin.patch("/owners/ann", json!({"max_links": null})).await.expect(200);
    assert_eq!(create(0).await, 201);
}

#[tokio::test]
async fn owners_are_listed_disabled_at_once_and_distinct_by_more_than_case() {
    let cluster = TestCluster::start(small()).await;
    let [admin, other] = Caller::admins(&cluster);
    let ann = other.enrol("marketing", "editor").await;
    ann.post("/links", named("hers")).await.expect(201);
    admin
        .post("/keys", json!({"owner": "Marketing", "role": "editor"}))
        .await
        .assert_problem(409, "only by case");
    admin.post("/owners", json!({"name": "MARKETING"})).await.assert_problem(409, "only by case");
    admin.post("/owners", json!({"name": "Émile"})).await.expect(201);
    admin.post("/owners", json!({"name": "émile"})).await.assert_problem(409, "only by case");
    assert_eq!(
        other.all("/owners?limit=1", "owners", "name").await,
        ["admin", "anonymous", "marketing", "Émile"]
    );
    assert_eq!(other.all("/owners?q=KET", "owners", "name").await, ["marketing"]);
    assert_eq!(ann.all("/owners?limit=5", "owners", "name").await, ["marketing"]);

    for _ in 0..5 {
        for (disabled, status) in [(true, 403), (false, 200)] {
            admin.patch("/owners/marketing", json!({"disabled": disabled})).await.expect(200);
            ann.get("/links/hers").await.expect(status);
            assert_eq!(other.visit("hers").await.as_deref(), Ok(PAGE));
        }
    }
    admin.patch("/owners/admin", json!({"disabled": true})).await.expect(409);
    for (patch, cause) in [
        (json!({"time_zone": "Mars/Olympus"}), "time_zone: "),
        (json!({"groups": {"g": "admin"}}), "--oidc-admin-group"),
        (json!({"max_links": -1}), "max_links: "),
    ] {
        admin.patch("/owners/marketing", patch).await.assert_problem(422, cause);
    }
    let zone = admin.patch("/owners/marketing", json!({"time_zone": "europe/berlin"})).await;
    assert_eq!(zone.expect(200)["time_zone"], "Europe/Berlin");
}

#[tokio::test]
async fn a_manager_keeps_its_teams_keys_which_end_and_show_their_last_use() {
    let cluster = TestCluster::start(small()).await;
    let [admin, other] = Caller::admins(&cluster);
    admin.post("/domains", json!({"host": "a.example"})).await.expect(201);
    let (manager, _) = (admin.enrol("ann", "manager").await, admin.enrol("bob", "editor").await);
    let make = async |mut key: Value| {
        key["owner"] = "ann".into();
        manager.post("/keys", key).await
    };
    make(json!({"role": "admin"})).await.expect(403);
    make(json!({"role": "editor", "expires_at": "2020-01-01T00:00:00Z"}))
        .await
        .assert_problem(422, "future");
    make(json!({"role": "editor", "domains": ["b.example"]}))
        .await
        .assert_problem(422, "domains[0]");
    make(json!({"role": "manager", "domains": ["a.example"]})).await.assert_problem(422, "domains");
    let made = make(json!({"role": "editor", "domains": ["a.example"], "expires_in": "30d"}))
        .await
        .expect(201);
    let limited = other.with_key(made["key"].as_str());
    assert!(made["last_used_at"].is_null() && made["expires_at"].is_string(), "{made}");

    let brief = json!({"owner": "bob", "role": "manager", "expires_in": "1h"});
    let brief = admin.with_key(admin.post("/keys", brief).await.expect(201)["key"].as_str());
    for (lifetime, status) in [(Value::Null, 422), ("2h".into(), 422), ("59m".into(), 201)] {
        brief
            .post("/keys", json!({"owner": "bob", "role": "editor", "expires_in": lifetime}))
            .await
            .expect(status);
    }
    manager.post("/links", named("elsewhere")).await.expect(201);
    limited.post("/links?domain=a.example", named("within")).await.expect(201);
    for (path, list) in [("/links?limit=9", "links"), ("/export?limit=9", "links")] {
        assert_eq!(limited.all(path, list, "code").await, ["within"]);
    }
    let changes = limited.get("/changes?since=2020-01-01T00:00:00Z").await.expect(200).to_string();
    assert!(changes.contains("within") && !changes.contains("elsewhere"), "{changes}");
    let is_recorded = async || {
        let keys = manager.get("/keys").await.expect(200);
        ensure!(keys["keys"][0]["last_used_at"].is_string(), "{keys}");
        Ok(())
    };
    until("the key's use to be recorded", is_recorded).await.unwrap();

    assert_eq!(manager.all("/keys?limit=1", "keys", "owner").await, ["ann", "ann"]);
    assert_eq!(admin.all("/keys?owner=bob", "keys", "owner").await, ["bob"; 3]);
    let root = admin.post("/keys", json!({"owner": "ann", "role": "admin"})).await.expect(201);
    manager.delete(&format!("/keys/{}", text(&root["id"]))).await.expect(403);
    manager.delete("/keys?owner=ann").await.expect(403);
    assert_eq!(admin.delete("/keys?owner=ann").await.expect(200)["removed"], 3);
    limited.get("/me").await.expect(401);
    assert_eq!(
        sorted(admin.all("/keys?limit=9", "keys", "owner").await),
        ["admin", "bob", "bob", "bob"]
    );
    admin.delete("/keys?owner=admin").await.assert_problem(409, "last admin key");
}

#[tokio::test]
async fn changes_through_one_router_are_read_and_filtered_through_another() {
    let cluster = TestCluster::start(small()).await;
    let [admin, other] = Caller::admins(&cluster);
    let key = admin
        .post("/keys", json!({"owner": "ann", "role": "manager", "name": "lead"}))
        .await
        .expect(201);
    let (lead, id) = (admin.with_key(key["key"].as_str()), text(&key["id"]));
    lead.patch("/owners/ann", json!({"time_zone": "Asia/Tokyo"})).await.expect(200);
    admin.post("/domains", json!({"host": "a.example", "owners": ["ann"]})).await.expect(201);
    admin.post("/rules", json!({"pattern": "bad.example", "action": "block"})).await.expect(200);
    admin.delete(&format!("/keys/{id}")).await.expect(204);

    let all = async |query: &str, field| {
        other.all(&format!("/audit?limit=2{query}"), "events", field).await
    };
    assert_eq!(all("", "kind").await[..6], ["key", "rule", "domain", "owner", "key", "owner"]);
    assert_eq!(all("&kind=key&owner=ann", "action").await, ["delete", "create"]);
    assert_eq!(all("&q=BAD.example", "kind").await, ["rule"]);
    let events = other.get("/audit?q=tokyo").await.expect(200)["events"].clone();
    assert_eq!(
        events[0]["fields"],
        json!([{"name": "time_zone", "from": null, "to": "Asia/Tokyo"}])
    );
    assert_eq!(json!([events[0]["by"]["name"], events[1]]), json!(["lead", null]));
    assert!(!other.get("/audit").await.expect(200).to_string().contains(&text(&key["key"])));
}

//! Who may call what.

use serde_json::{Value, json};
use terse_client::{NewKey, NewLink, Role, Verdict};
use terse_testkit::TIMEOUT;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use super::caller::{Caller, PAGE, small, text};
use crate::cluster::{TestCluster, client_of};

/// A call that an admin would get done, on what belongs to the owner `ann`, and its status with no
/// key, with her viewer's, and with the editor's key of another owner.
fn case(operation: &str) -> (&'static str, Value, [u16; 3]) {
    const FOR_ADMINS: [u16; 3] = [401, 403, 403];
    const FOR_ANY_KEY: [u16; 3] = [401, 200, 200];
    let none = Value::Null;
    match operation {
        "create_link" => ("", json!({"url": PAGE, "alias": "hers"}), [401, 403, 409]),
        "create_batch" | "import_links" => ("", json!({"links": []}), [401, 403, 200]),
        "read_link" | "read_history" | "draw_qr" | "read_link_stats" => ("", none, [401, 200, 404]),
        "edit_link" => ("", json!({"disabled": true}), [401, 403, 404]),
        "delete_link" | "undo_link" | "undo_operation" => ("", none, [401, 403, 404]),
        "read_webhook" | "delete_webhook" => ("", none, [401, 403, 404]),
        "create_webhook" => ("", json!({"url": PAGE, "owner": "ann"}), [401, 403, 403]),
        "list_webhooks" => ("", none, [401, 403, 200]),
        "create_operation" => ("", none, [401, 403, 201]),
        "list_links" | "export_links" | "read_changes" | "read_stats" => {
            ("?owner=ann", none, [401, 200, 403])
        }
        "change_links" => ("", json!({"action": "delete", "owner": "ann"}), [401, 403, 403]),
        "read_me" | "list_domains" | "read_domain" => ("", none, FOR_ANY_KEY),
        "create_key" => ("", json!({"owner": "bob", "role": "admin"}), FOR_ADMINS),
        "create_domain" | "edit_domain" => ("", json!({"host": "b.example"}), FOR_ADMINS),
        "set_rules" => ("", json!({"pattern": "*", "action": "block"}), FOR_ADMINS),
        "delete_rule" => ("?pattern=bad.example", none, FOR_ADMINS),
        "resolve_report" => ("", json!({"action": "delete"}), FOR_ADMINS),
        "list_keys" | "revoke_key" | "delete_domain" | "list_rules" | "list_reports" => {
            ("", none, FOR_ADMINS)
        }
        "create_report" => ("", json!({"code": "hers", "reason": "spam"}), [202; 3]),
        "read_openapi" => ("", none, [200; 3]),
        new => panic!("say here who may call {new}"),
    }
}

#[tokio::test]
async fn every_route_lets_in_only_those_whom_it_should() {
    let cluster = TestCluster::start(small()).await;
    let [admin, other_admin] = Caller::admins(&cluster);
    let (ann, viewer) = (admin.enrol("ann", "editor").await, admin.enrol("ann", "viewer").await);
    let (bob, revoked) = (admin.enrol("bob", "editor").await, admin.enrol("ann", "admin").await);
    ann.post("/links", json!({"url": PAGE, "alias": "hers", "tags": ["t"]})).await.expect(201);
    admin.post("/domains", json!({"host": "a.example"})).await.expect(201);
    admin.post("/rules", json!({"pattern": "bad.example", "action": "block"})).await.expect(200);
    let id_of = async |holder: &Caller| text(&holder.get("/me").await.expect(200)["key_id"]);
    admin.delete(&format!("/keys/{}", id_of(&revoked).await)).await.expect(204);
    let state = async || {
        let mut state = Vec::new();
        for path in ["/links", "/keys", "/domains", "/rules"] {
            state.push(admin.get(path).await.expect(200));
        }
        state
    };
    let (before, id) = (state().await, id_of(&ann).await);

    let document = admin.with_key(None).get("/openapi.json").await.expect(200);
    let mut operations = 0;
    for (template, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let name = text(&operation["operationId"]);
            let (query, body, [keyless, viewing, foreign]) = case(&name);
            let path = template.strip_prefix("/api/v1").unwrap().replace("{code}", "hers");
            let path = path.replace("{host}", "a.example").replace("{id}", &id) + query;
            let dead = if name == "read_openapi" { 200 } else { 401 };
            for (key, status) in [
                (&None, keyless),
                (&viewer.key, viewing),
                (&bob.key, foreign),
                (&revoked.key, dead),
                (&Some("terse_made_up".to_owned()), dead),
            ] {
                assert!(operation["responses"][status.to_string()].is_object(), "{name} {status}");
                for router in [&admin, &other_admin] {
                    let (caller, method) = (router.with_key(key.as_deref()), method.to_uppercase());
                    caller.call(&method, &path, body.clone()).await.expect(status);
                    if status == 401 || (status == 403 && key == &viewer.key) {
                        // The body has not been looked at.
                        caller.call(&method, &path, json!("nonsense")).await.expect(status);
                    }
                }
            }
            if name != "read_openapi" {
                let path = format!("{}?surplus=1", path.trim_end_matches(query));
                let answer = admin.call(&method.to_uppercase(), &path, body).await;
                answer.assert_problem(422, "surplus: unknown query parameter");
            }
            operations += 1;
        }
    }
    assert!(operations >= 37, "{operations}");
    assert_eq!(state().await, before);

    a_tag_reaches_only_the_callers_own_links(&ann, &bob, &admin).await;
    a_revocation_holds_at_once_on_the_other_router(&admin, &other_admin).await;
    a_slow_body_does_not_outlast_its_key(&cluster, &other_admin).await;
    keys_are_listed_without_their_secrets(&admin, &ann).await;
}

async fn a_tag_reaches_only_the_callers_own_links(ann: &Caller, bob: &Caller, admin: &Caller) {
    let step = bob.post("/bulk", json!({"action": "delete", "tag": "t"})).await.expect(200);
    assert_eq!(json!([step["changed"], step["examined"], step["next"]]), json!([0, 0, null]));
    bob.delete("/links/hers?erase=true").await.expect(404);
    assert_eq!(bob.get("/links?tag=t").await.expect(200)["links"], json!([]));
    bob.get("/links?owner=nobody").await.assert_problem(403, "another owner");

    ann.patch("/links/hers", json!({"blocked": false})).await.assert_problem(403, "admin");
    assert_eq!(admin.patch("/links/hers", json!({"title": "T"})).await.expect(200)["owner"], "ann");
    ann.delete("/links/hers").await.expect(204);
    bob.get("/links/hers").await.expect(404);
    bob.post("/links", json!({"url": PAGE, "alias": "hers"})).await.expect(409);
    ann.post("/links", json!({"url": PAGE, "alias": "hers"})).await.expect(201);
}

async fn a_revocation_holds_at_once_on_the_other_router(admin: &Caller, other_admin: &Caller) {
    for _ in 0..10 {
        let made = admin.post("/keys", json!({"owner": "eve", "role": "viewer"})).await.expect(201);
        let eve = other_admin.with_key(made["key"].as_str());
        let me = eve.get("/me").await.expect(200);
        assert_eq!(me, json!({"owner": "eve", "role": "viewer", "key_id": made["id"]}));
        let path = format!("/keys/{}", text(&made["id"]));
        admin.delete(&path).await.expect(204);
        eve.get("/me").await.expect(401);
        other_admin.delete(&path).await.expect(404);
    }
}

async fn a_slow_body_does_not_outlast_its_key(cluster: &TestCluster, admin: &Caller) {
    let made = admin.post("/keys", json!({"owner": "eve", "role": "editor"})).await.expect(201);
    let (key, body) = (text(&made["key"]), json!({"url": PAGE}).to_string());
    let head = format!(
        "POST /api/v1/links HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let (reader, mut writer) =
        TcpStream::connect(cluster.routers[0].address).await.unwrap().into_split();
    let mut lines = BufReader::new(reader).lines();
    let mut line = async || timeout(TIMEOUT, lines.next_line()).await.unwrap().unwrap().unwrap();
    writer.write_all(head.as_bytes()).await.unwrap();
    assert_eq!([line().await, line().await], ["HTTP/1.1 100 Continue", ""]);
    admin.delete(&format!("/keys/{}", text(&made["id"]))).await.expect(204);
    writer.write_all(body.as_bytes()).await.unwrap();
    assert_eq!(line().await, "HTTP/1.1 401 Unauthorized");
}

async fn keys_are_listed_without_their_secrets(admin: &Caller, ann: &Caller) {
    assert_eq!(admin.all("/keys?limit=3", "keys", "owner").await, ["bob", "ann", "ann", "admin"]);
    let secret = ann.key.as_deref().unwrap();
    assert!(secret.starts_with("terse_") && secret.len() > 50, "{secret}");
    assert!(!admin.get("/keys").await.expect(200).to_string().contains(secret));

    let own = text(&admin.get("/me").await.expect(200)["key_id"]);
    admin.delete(&format!("/keys/{own}")).await.assert_problem(409, "last admin key");
    for (body, words) in [
        (json!({"owner": "ann", "role": "root"}), "role: must be one of admin, editor, viewer"),
        (json!({"owner": "anonymous", "role": "editor"}), "owner: is reserved"),
        (json!({"owner": "a\nb", "role": "editor"}), "owner: "),
        (json!({"owner": "ann", "role": "editor", "name": "n".repeat(65)}), "name: "),
    ] {
        admin.post("/keys", body).await.assert_problem(422, words);
    }
}

#[tokio::test]
async fn strangers_get_plain_links_and_everybody_is_held_to_their_rates() {
    let mut spec = small();
    spec.router_flags = [
        "--anonymous",
        "--limit-anonymous-by-address=3/h",
        "--limit-creates-by-key=5/h",
        "--limit-reports-by-address=2/h",
        "--limit-misses-by-address=5/h",
    ]
    .map(str::to_owned)
    .into();
    let cluster = TestCluster::start(spec).await;
    let [admin, other_admin] = Caller::admins(&cluster);
    let (stranger, plain) = (admin.with_key(None), || json!({"url": PAGE}));
    let assert_held = |answer: super::caller::Answer| {
        let wait: u64 = answer.header("retry-after").expect("a time").parse().unwrap();
        assert!((1..=3600).contains(&wait), "{wait}");
        answer.assert_problem(429, "rate limit");
    };

    let link = stranger.post("/links", plain()).await.expect(201);
    assert_eq!(link["owner"], "anonymous");
    assert_eq!(other_admin.visit(&text(&link["code"])).await.as_deref(), Ok(PAGE));
    assert_eq!(admin.all("/links?owner=anonymous", "links", "code").await, [text(&link["code"])]);
    stranger.post("/links", json!({"url": PAGE, "alias": "mine"})).await.expect(403);
    stranger.with_header("idempotency-key", "k").post("/links", plain()).await.expect(403);
    stranger.post("/batch", json!({"links": [plain()]})).await.expect(401);
    stranger.get("/links").await.expect(401);
    stranger.delete(&format!("/links/{}", text(&link["code"]))).await.expect(401);
    for credentials in ["", "Bearer", "Basic YTpi", "Bearer wrong"] {
        stranger
            .with_header("authorization", credentials)
            .post("/links", plain())
            .await
            .expect(401);
    }
    stranger.post("/links", plain()).await.expect(201);
    assert_held(stranger.post("/links", plain()).await);

    admin.batch(vec![plain(); 4]).await;
    assert_held(admin.post("/batch", json!({"links": [plain(), plain()]})).await);
    admin.post("/links", plain()).await.expect(201);
    assert_held(admin.post("/links", plain()).await);
    admin.enrol("ann", "editor").await.post("/links", plain()).await.expect(201);

    let report = |code: &Value| json!({"code": code, "reason": "spam"});
    stranger.post("/reports", report(&link["code"])).await.expect(202);
    stranger.post("/reports", report(&json!("nothing"))).await.expect(404);
    assert_held(stranger.post("/reports", report(&link["code"])).await);

    let guesser = other_admin.with_key(Some("wrong"));
    for _ in 0..5 {
        guesser.get("/me").await.expect(401);
    }
    assert_held(guesser.get("/me").await);
    other_admin.get("/me").await.expect(200);
}

#[tokio::test]
async fn an_owner_cannot_bring_back_an_alias_that_was_blocked_or_deleted_for_abuse() {
    let cluster = TestCluster::start(small()).await;
    let admin = cluster.client(0);
    let key = admin.create_key(&NewKey::new("ann", Role::Editor)).await.unwrap().key;
    let ann = client_of(&cluster.routers[1].url(), &key);
    let named = |alias: &str| NewLink { alias: Some(alias.into()), ..NewLink::new(PAGE) };
    for (alias, verdict, again) in [
        ("harmless", Verdict::Dismiss, None),
        ("blocked", Verdict::Block, Some(409)),
        ("deleted", Verdict::Delete, Some(409)),
    ] {
        ann.create(&named(alias)).await.unwrap();
        admin.resolve_report(alias, verdict).await.unwrap();
        if verdict != Verdict::Delete {
            ann.delete(alias, None).await.unwrap();
        }
        assert_eq!(
            ann.create(&named(alias)).await.err().and_then(|e| e.status()),
            again,
            "{alias}"
        );
    }
    admin.create(&named("deleted")).await.unwrap();
}

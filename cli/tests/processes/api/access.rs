//! How far a key reaches, for how long, and at what rate.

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

#[tokio::test]
async fn a_key_reaches_only_its_owners_links_and_only_until_it_is_revoked() {
    let cluster = TestCluster::start(small()).await;
    let [admin, other_admin] = Caller::admins(&cluster);
    let (ann, bob) = (admin.enrol("ann", "editor").await, admin.enrol("bob", "editor").await);
    ann.post("/links", json!({"url": PAGE, "alias": "hers", "tags": ["t"]})).await.expect(201);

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
        assert_eq!(
            json!([me["owner"], me["role"], me["key_id"]]),
            json!(["eve", "viewer", made["id"]])
        );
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
    assert_eq!(admin.all("/keys?limit=2", "keys", "owner").await, ["bob", "ann", "admin"]);
    let secret = ann.key.as_deref().unwrap();
    assert!(secret.starts_with("terse_") && secret.len() > 50, "{secret}");
    assert!(!admin.get("/keys").await.expect(200).to_string().contains(secret));

    let own = text(&admin.get("/me").await.expect(200)["key_id"]);
    admin.delete(&format!("/keys/{own}")).await.assert_problem(409, "last admin key");
    for (body, words) in [
        (
            json!({"owner": "ann", "role": "root"}),
            "role: must be one of admin, manager, editor, viewer",
        ),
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

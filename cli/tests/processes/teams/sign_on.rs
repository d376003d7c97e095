//! Single sign-on, and the life of a session.

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use terse_testkit::until;

use super::browser::{Browser, log_in, program_code};
use super::provider::new_key;
use super::*;
use crate::api::caller::text;

async fn add_teams(admin: &Caller) {
    let sales = json!({"name": "sales", "groups": {"sellers": "editor", "leads": "manager"}});
    admin.post("/owners", sales).await.expect(201);
    admin
        .post("/owners", json!({"name": "web", "groups": {"sellers": "viewer"}}))
        .await
        .expect(201);
}

async fn await_status(caller: &Caller, status: u16) {
    let has_status = async || {
        let answer = caller.get("/links").await;
        ensure!(answer.status == status, "{answer:?}");
        Ok(())
    };
    until("the session to be checked again", has_status).await.unwrap();
}

#[tokio::test]
async fn only_a_sign_in_that_is_right_in_every_part_begins_a_session() {
    let provider = Provider::start().await;
    let cluster = cluster_with(&provider, &[]).await;
    let [admin, _] = Caller::admins(&cluster);
    add_teams(&admin).await;
    provider.set_groups("ann", &["sellers"]);
    provider.set_groups("eve", &["strangers"]);

    let (mut browser, past) = (Browser::of(&admin), jiff::Timestamp::now().as_second() - 60);
    for (claims, cause) in [
        (json!({"nonce": "another"}), "nonce"),
        (json!({"nonce": null}), "nonce"),
        (json!({"iss": "https://other.example"}), "issuer"),
        (json!({"aud": "other"}), "audience"),
        (json!({"aud": ["terse", "other"]}), "another client"),
        (json!({"azp": "other"}), "another client"),
        (json!({"exp": past}), "xpired"),
    ] {
        provider.state().wrong_claims = claims;
        browser.sign_on(&provider, "ann", "").await.assert_says(403, cause);
    }
    provider.state().wrong_claims = json!({});
    provider.state().forger = Some(new_key());
    browser.sign_on(&provider, "ann", "").await.assert_says(403, "ignature");
    provider.state().forger = None;
    browser.sign_on(&provider, "eve", "").await.assert_says(403, "None of your groups");

    let back = provider.authorize(&browser.get("/-/oidc/start").await.location, "ann");
    let wrong_state = "not begun in this browser";
    browser.get(&format!("{back}x")).await.assert_says(403, wrong_state);
    browser.get(back.split("&state").next().unwrap()).await.assert_says(403, wrong_state);
    Browser::of(&admin).get(&back).await.assert_says(403, wrong_state);
    // A stolen code is of no use in another sign-in, whose verifier differs.
    let mut thief = Browser::of(&admin);
    let own = provider.authorize(&thief.get("/-/oidc/start").await.location, "eve");
    let stolen = format!(
        "{}&state{}",
        back.split("&state").next().unwrap(),
        own.split("&state").nth(1).unwrap()
    );
    thief.get(&stolen).await.assert_says(403, "invalid_grant");

    assert_eq!(browser.get("/-/links").await.status, 303);
    assert_eq!(admin.get("/sessions").await.expect(200)["sessions"], json!([]));

    for next in ["/-/links?tag=a", "https://evil.example/"] {
        provider.rotate_key();
        let page = browser.sign_on(&provider, "ann", &format!("?next={next}")).await;
        assert_eq!(page.location, if next.starts_with('/') { next } else { "/-/" }, "{page:?}");
        browser.get("/-/links").await.assert_says(200, "ann@example.com");
    }
    // The second sign-in has ended the first one's session.
    assert_eq!(admin.all("/sessions?limit=1", "sessions", "client").await, ["console"]);

    let code = program_code(&admin, &provider, "ann", "right").await;
    let wrong =
        admin.with_key(None).post("/sessions", json!({"code": code, "verifier": "wrong"})).await;
    wrong.assert_problem(422, "another sign-in");
    admin.with_key(Some(&code)).get("/me").await.expect(401);
    admin.with_key(Some(&browser.cookies["terse_ticket"])).get("/me").await.expect(401);
    let logs = String::from_iter(cluster.servers().map(|server| server.process.log()));
    assert!(
        logs.contains("ann@example.com")
            && !logs.contains(&code)
            && !logs.contains("clients-secret")
    );
}

#[tokio::test]
async fn a_session_has_its_groups_roles_on_every_router_until_it_is_ended() {
    let provider = Provider::start().await;
    let cluster = cluster_with(&provider, &[]).await;
    let [admin, other] = Caller::admins(&cluster);
    add_teams(&admin).await;
    provider.set_groups("ann", &["sellers", "leads"]);
    provider.set_groups("root", &["admins"]);
    let here = log_in(&admin, &provider, "ann").await;
    let there = other.with_key(here.key.as_deref());

    let teams = json!([{"owner": "sales", "role": "manager"}, {"owner": "web", "role": "viewer"}]);
    assert_eq!(there.get("/me").await.expect(200)["teams"], teams);
    let link = there.post("/links", named("hers")).await.expect(201);
    assert_eq!(
        json!([link["owner"], link["created_by"]["name"]]),
        json!(["sales", "ann@example.com"])
    );
    here.patch("/me", json!({"owner": "admin"})).await.expect(403);
    here.patch("/me", json!({"owner": "web"})).await.expect(200);
    there.get("/links/hers").await.expect(404);
    there.post("/links", named("other")).await.expect(403);

    // A change of an owner needs no new check with the provider.
    admin.patch("/owners/web", json!({"disabled": true})).await.expect(200);
    there.get("/links").await.assert_problem(403, "switch to another");
    there.patch("/me", json!({"owner": "sales"})).await.expect(200);

    let mut browser = Browser::of(&admin);
    browser.sign_on(&provider, "ann", "").await;
    browser.url = other.url.clone();
    browser
        .post("/-/", &format!("url={PAGE}&acting_as=web"))
        .await
        .assert_says(409, "now act as sales");
    assert_eq!(browser.post("/-/", &format!("url={PAGE}&acting_as=sales")).await.status, 303);
    let mut stolen = browser.clone();
    browser.post("/-/sign-out", "").await;
    assert!(stolen.get("/-/links").await.location.contains("sign-in"));

    let (root, second) =
        (log_in(&admin, &provider, "root").await, log_in(&admin, &provider, "ann").await);
    let ids = root.all("/sessions?person=ANN@example.com&limit=1", "sessions", "id").await;
    assert_eq!(ids.len(), 2);
    here.delete(&format!("/sessions/{}", ids[0])).await.expect(403);
    root.delete(&format!("/sessions/{}", ids[0])).await.expect(204);
    assert_eq!(root.delete("/sessions?person=ann@example.com").await.expect(200)["removed"], 1);
    for ended in [&here, &there, &second] {
        ended.get("/me").await.expect(401);
    }
    let key = root.post("/keys", json!({"owner": "sales", "role": "viewer"})).await.expect(201);
    let event = &other.get("/audit?limit=1").await.expect(200)["events"][0];
    assert_eq!(
        [text(&event["subject"]), text(&event["by"]["name"])],
        [&text(&key["id"]), "root@example.com"]
    );
}

#[tokio::test]
async fn a_session_follows_the_provider_and_nothing_else_depends_on_that() {
    let provider = Provider::start().await;
    let cluster = cluster_with(&provider, &["--oidc-recheck", "1s"]).await;
    let [admin, other] = Caller::admins(&cluster);
    add_teams(&admin).await;
    provider.set_groups("ann", &["sellers"]);
    let here = log_in(&admin, &provider, "ann").await;
    let there = other.with_key(here.key.as_deref());
    let leaving = log_in(&admin, &provider, "ann").await;
    here.post("/links", named("hers")).await.expect(201);

    // The provider refuses a refresh token's second use, so the routers must take turns.
    provider.rotate_key();
    let is_checked_twice = async || {
        for answer in join_all([&here, &there].repeat(8).into_iter().map(|it| it.get("/me"))).await
        {
            answer.expect(200);
        }
        ensure!(provider.state().refreshes >= 2);
        Ok(())
    };
    until("two checks with the provider", is_checked_twice).await.unwrap();

    // A caller that hangs up during a check must not lose the next refresh token.
    let gate = provider.state().gate.clone();
    let (closed, before) = (gate.lock().await, provider.state().refreshes);
    let is_checking = async || (provider.state().refreshes > before).then_some(()).context("no");
    tokio::select! {
        () = await_status(&here, 0) => {}
        began = until("a check to begin", is_checking) => began.unwrap(),
    }
    drop(closed);
    there.get("/me").await.expect(200);

    provider.state().down_with = Some(200);
    await_status(&there, 503).await;
    provider.state().down_with = Some(502);
    await_status(&there, 503).await;
    await_status(&leaving, 503).await;
    leaving.delete("/sessions/current").await.expect(204);
    admin.post("/links", named("meanwhile")).await.expect(201);
    assert_eq!(other.visit("hers").await.as_deref(), Ok(PAGE));
    Browser::with_key(&admin).await.get("/-/links").await.assert_says(200, "meanwhile");
    provider.state().down_with = None;
    await_status(&there, 200).await;

    provider.set_groups("ann", &[]);
    await_status(&there, 403).await;
    provider.set_groups("ann", &["sellers"]);
    await_status(&here, 200).await;
    provider.state().people.clear();
    await_status(&there, 401).await;
    assert_eq!(admin.get("/sessions").await.expect(200)["sessions"], json!([]));
}

#[tokio::test]
async fn a_cookie_opens_only_under_the_clusters_secret() {
    let mut cluster = TestCluster::start(Spec { routers: 1, ..small() }).await;
    let (old, new) = (cluster.spec.secret.clone(), small().secret);
    let admin = Caller::new(&cluster.routers[0].url(), &cluster.spec.admin_key);
    let mut browser = Browser::with_key(&admin).await;
    for (secret, status) in [(format!("{new},{old}"), 200), (new, 303)] {
        let cluster = &mut *cluster;
        for server in cluster.nodes.iter_mut().chain(&mut cluster.routers) {
            server.process.set_env("TERSE_SECRET", &secret);
            server.process.restart().unwrap();
        }
        cluster.routers[0].ready().await.unwrap();
        browser = Browser { cookies: browser.cookies, ..Browser::of(&admin) };
        assert_eq!(browser.get("/-/keys").await.status, status);
    }
}

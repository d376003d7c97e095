//! Who may call each route of the API and of the console.
//!
//! Every call is one that an admin would get done, on what belongs to the owner `ann`.

use anyhow::ensure;
use serde_json::{Value, json};
use terse_testkit::until;

use super::caller::{Caller, PAGE, text};
use crate::cluster::TestCluster;
use crate::teams::browser::{Browser, log_in};
use crate::teams::cluster_with;
use crate::teams::provider::Provider;

/// The statuses for a viewer of `ann`, an editor and a manager of another owner, and an editor of
/// `ann` whose key is limited to a domain without links.
type Statuses = [u16; 4];

const FOR_ADMINS: Statuses = [403; 4];
const FOR_ALL: Statuses = [200; 4];
const TO_READ_HER_LINK: Statuses = [200, 404, 404, 403];
const TO_CHANGE_HER_LINK: Statuses = [403, 404, 404, 403];

/// Returns an API operation's query, body and statuses.
fn api_case(operation: &str) -> (&'static str, Value, Statuses) {
    let none = Value::Null;
    match operation {
        "create_link" => ("", json!({"url": PAGE, "alias": "hers"}), [403, 409, 409, 403]),
        "create_batch" | "import_links" => ("", json!({"links": []}), [403, 200, 200, 200]),
        "read_link" | "read_history" | "draw_qr" | "read_link_stats" => {
            ("", none, TO_READ_HER_LINK)
        }
        "edit_link" => ("", json!({"disabled": true}), TO_CHANGE_HER_LINK),
        "delete_link" | "undo_link" => ("", none, TO_CHANGE_HER_LINK),
        "undo_operation" => ("", none, [403, 404, 404, 404]),
        "read_webhook" | "delete_webhook" => ("", none, [403, 404, 404, 403]),
        "create_webhook" => ("", json!({"url": PAGE, "owner": "ann"}), FOR_ADMINS),
        "list_webhooks" => ("", none, [403, 200, 200, 403]),
        "create_operation" => ("", none, [403, 201, 201, 201]),
        "list_links" | "export_links" | "read_changes" => {
            ("?owner=ann", none, [200, 403, 403, 200])
        }
        "read_stats" => ("?owner=ann", none, [200, 403, 403, 403]),
        "change_links" => ("", json!({"action": "delete", "owner": "ann"}), [403, 403, 403, 200]),
        "read_me" | "list_domains" | "read_domain" | "list_owners" => ("", none, FOR_ALL),
        "switch_owner" => ("", json!({"owner": "admin"}), [403; 4]),
        "read_owner" => ("", none, [200, 403, 403, 200]),
        "create_owner" => ("", json!({"name": "new"}), FOR_ADMINS),
        "edit_owner" => ("", json!({"time_zone": "Asia/Tokyo"}), FOR_ADMINS),
        "create_key" => ("", json!({"owner": "ann", "role": "viewer"}), FOR_ADMINS),
        "list_keys" | "revoke_keys" => ("?owner=ann", none, FOR_ADMINS),
        "revoke_key" => ("", none, [403, 403, 404, 403]),
        "create_domain" | "edit_domain" => ("", json!({"host": "b.example"}), FOR_ADMINS),
        "set_rules" => ("", json!({"pattern": "*", "action": "block"}), FOR_ADMINS),
        "delete_rule" => ("?pattern=bad.example", none, FOR_ADMINS),
        "resolve_report" => ("", json!({"action": "delete"}), FOR_ADMINS),
        "end_sessions" => ("?person=ann@example.com", none, FOR_ADMINS),
        "delete_domain" | "list_rules" | "list_reports" | "read_audit" | "list_sessions"
        | "end_session" => ("", none, FOR_ADMINS),
        "create_report" => ("", json!({"code": "hers", "reason": "spam"}), [202, 202, 202, 403]),
        "create_session" => ("", json!({"code": "c", "verifier": "v"}), [422; 4]),
        "read_openapi" => ("", none, FOR_ALL),
        new => panic!("say here who may call {new}"),
    }
}

/// Returns the query or the form of a route of the console, and its statuses.
fn console_case(route: &str) -> (&'static str, Statuses) {
    match route {
        "GET " => ("", [303, 200, 200, 200]),
        "POST " => ("url=example.com&alias=hers", [403, 409, 409, 403]),
        "GET links" | "GET export" => ("owner=ann", [200, 403, 403, 200]),
        "GET changes" => ("", FOR_ALL),
        "GET overview" => ("owner=ann", [200, 403, 403, 403]),
        "GET links/code" | "GET links/code/history" => ("", TO_READ_HER_LINK),
        "POST links/code/transfer" => ("owner=bob", TO_CHANGE_HER_LINK),
        _ if route.contains(" links/code/") => ("", TO_CHANGE_HER_LINK),
        _ if route.ends_with(" operations/id/undo") => ("", [403, 404, 404, 404]),
        "GET import" => ("", [403, 200, 200, 200]),
        "GET webhooks" => ("", [403, 200, 200, 403]),
        "POST webhooks" => ("url=https://example.com/&owner=ann&events=link.created", FOR_ADMINS),
        _ if route.ends_with(" webhooks/id/delete") => ("", [403, 404, 404, 403]),
        "GET owners" => ("", [303; 4]),
        "GET owners/name" => ("", [200, 403, 403, 200]),
        "GET owners/name/transfer" => ("", [403, 403, 403, 200]),
        "POST owners/name/transfer" => ("to=bob", FOR_ADMINS),
        "POST owners" | "POST owners/name" => ("name=new&time_zone=UTC&disabled=on", FOR_ADMINS),
        "POST switch" => ("owner=admin", [403; 4]),
        "GET keys" | "POST keys" => ("of=ann&owner=ann&role=viewer", FOR_ADMINS),
        _ if route.ends_with(" keys/id/revoke") => ("", [403, 403, 404, 403]),
        _ if route.ends_with(" owners/name/revoke") => ("", FOR_ADMINS),
        _ => {
            let section = route.split([' ', '/']).nth(1).unwrap();
            let for_admins = ["domains", "rules", "reports", "cluster", "sessions", "audit"];
            assert!(for_admins.contains(&section), "say here who may call {route}");
            ("host=b.example&pattern=bad.example&person=ann@example.com", FOR_ADMINS)
        }
    }
}

/// Reads the console's routes from the arms of its two functions that dispatch them.
fn console_routes() -> Vec<String> {
    let source = include_str!("../../../../router/src/http/console.rs");
    let (get, post) =
        source.split_once("async fn get(").unwrap().1.split_once("async fn post(").unwrap();
    let arms = |(method, body): (&'static str, &'static str)| {
        let patterns =
            body.lines().filter_map(|line| line.trim().strip_prefix('[')?.split(']').next());
        patterns
            .map(move |pattern| format!("{method} {}", pattern.replace('"', "").replace(", ", "/")))
    };
    [("GET", get), ("POST", post)].into_iter().flat_map(arms).collect()
}

/// The callers, and what their calls are about.
struct Scene {
    admins: [Caller; 2],
    /// Each has its place in [`Statuses`]. There are keys, and people in the same roles.
    callers: Vec<(usize, Caller, Browser)>,
    /// These have lost their access since they signed in, and get this status from the API.
    refused: Vec<(u16, Caller, Browser)>,
    key_id: String,
    _cluster: TestCluster,
}

impl Scene {
    async fn new(provider: &Provider) -> Scene {
        let cluster = cluster_with(provider, &[]).await;
        let admins = Caller::admins(&cluster);
        let admin = &admins[0];
        let bob = json!({"name": "bob", "groups": {"1": "editor", "2": "manager"}});
        for owner in [json!({"name": "ann", "groups": {"0": "viewer"}}), bob] {
            admin.post("/owners", owner).await.expect(201);
        }
        admin.post("/domains", json!({"host": "a.example"})).await.expect(201);
        admin
            .post("/rules", json!({"pattern": "bad.example", "action": "block"}))
            .await
            .expect(200);
        let ann = admin.enrol("ann", "editor").await;
        ann.post("/links", json!({"url": PAGE, "alias": "hers"})).await.expect(201);
        let with =
            async |key| admin.with_key(admin.post("/keys", key).await.expect(201)["key"].as_str());
        let id_of = async |holder: &Caller| text(&holder.get("/me").await.expect(200)["key_id"]);

        let mut callers = Vec::new();
        let limited =
            with(json!({"owner": "ann", "role": "editor", "domains": ["a.example"]})).await;
        callers.push((3, limited.clone(), Browser::with_key(&limited).await));
        for (place, (owner, role)) in
            [("ann", "viewer"), ("bob", "editor"), ("bob", "manager")].into_iter().enumerate()
        {
            provider.set_groups(role, &[&place.to_string()]);
            for caller in [admin.enrol(owner, role).await, log_in(admin, provider, role).await] {
                callers.push((place, caller.clone(), Browser::with_key(&caller).await));
            }
        }

        provider.set_groups("root", &["admins"]);
        let (revoked, ended) =
            (admin.enrol("ann", "admin").await, log_in(admin, provider, "root").await);
        let expired = with(json!({"owner": "ann", "role": "admin", "expires_in": "3s"})).await;
        let disabled = admin.enrol("eve", "admin").await;
        let mut refused = Vec::new();
        for (status, caller) in [(401, &expired), (401, &revoked), (401, &ended), (403, &disabled)]
        {
            refused.push((status, caller.clone(), Browser::with_key(caller).await));
        }
        refused.push((401, admin.with_key(Some("terse_made_up")), Browser::of(admin)));
        admin.delete(&format!("/keys/{}", id_of(&revoked).await)).await.expect(204);
        ended.delete("/sessions/current").await.expect(204);
        admin.patch("/owners/eve", json!({"disabled": true})).await.expect(200);
        let has_expired = async || {
            ensure!(expired.get("/me").await.status == 401);
            Ok(())
        };
        until("a key to expire", has_expired).await.unwrap();
        Scene { key_id: id_of(&ann).await, admins, callers, refused, _cluster: cluster }
    }

    /// Every change to keys, owners, domains or rules shows in the audit record.
    async fn state(&self) -> [Value; 4] {
        let get = async |path| self.admins[0].get(path).await.expect(200);
        [get("/links").await, get("/audit").await, get("/webhooks").await, get("/sessions").await]
    }
}

#[tokio::test]
async fn every_route_of_the_api_lets_in_only_those_whom_it_should() {
    let provider = Provider::start().await;
    let scene = Scene::new(&provider).await;
    let (admin, before) = (&scene.admins[0], scene.state().await);
    let document = admin.with_key(None).get("/openapi.json").await.expect(200);
    let (mut operations, mut wrong) = (0, Vec::new());
    for (template, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let (name, method) = (text(&operation["operationId"]), &method.to_uppercase());
            let (query, body, statuses) = api_case(&name);
            let path = template.strip_prefix("/api/v1").unwrap().replace("{code}", "hers");
            let path = path
                .replace("{host}", "a.example")
                .replace("{name}", "ann")
                .replace("{id}", &scene.key_id);
            let needs_no_key =
                ["create_report", "create_session", "read_openapi"].contains(&&*name);
            let keyless = (&None, if needs_no_key { statuses[0] } else { 401 });
            let callers = scene.callers.iter().map(|(place, it, _)| (&it.key, statuses[*place]));
            let reads_key = name != "read_openapi";
            let refused = scene
                .refused
                .iter()
                .filter(|_| reads_key)
                .map(|(status, it, _)| (&it.key, *status));
            for (number, (key, status)) in callers.chain(refused).chain([keyless]).enumerate() {
                if !operation["responses"][status.to_string()].is_object() {
                    wrong.push(format!("{name} does not document {status}"));
                }
                for router in &scene.admins {
                    let caller = router.with_key(key.as_deref());
                    let answer = caller.call(method, &format!("{path}{query}"), body.clone()).await;
                    if answer.status != status {
                        wrong.push(format!(
                            "{name} gave caller {number} {}, not {status}",
                            answer.status
                        ));
                    } else if status == 401 {
                        // The body has not been looked at.
                        caller.call(method, &path, json!("nonsense")).await.expect(status);
                    }
                }
            }
            if reads_key {
                let answer = admin.call(method, &format!("{path}?surplus=1"), body).await;
                answer.assert_problem(422, "surplus: unknown query parameter");
            }
            operations += 1;
        }
    }
    wrong.dedup();
    assert!(operations >= 48 && wrong.is_empty(), "of {operations}: {wrong:#?}");
    assert_eq!(scene.state().await, before);
}

#[tokio::test]
async fn every_route_of_the_console_lets_in_only_those_whom_it_should() {
    let provider = Provider::start().await;
    let scene = Scene::new(&provider).await;
    let (routes, before, mut wrong) = (console_routes(), scene.state().await, Vec::new());
    for route in &routes {
        let ((fields, statuses), (method, path)) =
            (console_case(route), route.split_once(' ').unwrap());
        let value = |part| match part {
            "code" => "hers",
            "name" => "ann",
            "host" => "a.example",
            "id" => &scene.key_id,
            "action" => "disable",
            "verdict" => "delete",
            literal => literal,
        };
        let path = format!("/-/{}", Vec::from_iter(path.split('/').map(value)).join("/"));
        let send = async |browser: &Browser| match method {
            "GET" => browser.clone().get(&format!("{path}?{fields}")).await,
            _ => browser.clone().post(&path, fields).await,
        };
        for (number, (place, _, browser)) in scene.callers.iter().enumerate() {
            let (page, status) = (send(browser).await, statuses[*place]);
            if page.status != status || page.location.contains("sign-in") {
                wrong.push(format!("{route} gave caller {number} {}, not {status}", page.status));
            }
        }
        for (number, (_, _, browser)) in scene.refused.iter().enumerate() {
            let page = send(browser).await;
            if !page.location.starts_with("/-/sign-in") && !page.html.contains("Sign in to Terse") {
                wrong.push(format!("{route} gave refused caller {number} {}", page.status));
            }
        }
    }
    assert!(routes.len() >= 50 && wrong.is_empty(), "of {}: {wrong:#?}", routes.len());
    // An import is dispatched apart, since its body is no form.
    for (place, _, browser) in &scene.callers {
        let page = browser
            .clone()
            .post("/-/import?commit=on&overwrite=on", "code,url\nhers,example.org\n")
            .await;
        assert_eq!(page.status, [403, 200, 200, 200][*place]);
    }
    assert_eq!(scene.state().await, before);
}

//! Webhooks, against receivers on loopback that fail as they are told to.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use terse_testkit::{Spec, until};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::api::caller::{Caller, OTHER_PAGE, PAGE, small, text};
use crate::cluster::TestCluster;
use crate::history::{click, with_quick_clicks};
use crate::raw_http::read_request;

/// A receiver answers with its present status. With `None`, it hangs.
struct Receiver {
    address: SocketAddr,
    status: watch::Sender<Option<u16>>,
    /// Each request's `webhook-id` and body, and whether it was accepted.
    requests: Arc<Mutex<Vec<(String, Value, bool)>>>,
    _server: JoinSet<()>,
}

impl Receiver {
    async fn start(status: Option<u16>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (status, statuses)) =
            (listener.local_addr().unwrap(), watch::channel(status));
        let (requests, mut server) = (Arc::<Mutex<Vec<_>>>::default(), JoinSet::new());
        let record = requests.clone();
        let answer = move |mut stream: TcpStream| {
            let (statuses, record) = (statuses.clone(), record.clone());
            async move {
                let (head, body) = read_request(&mut stream).await?;
                let id = head.lines().find_map(|line| line.strip_prefix("webhook-id: "));
                let (id, status) = (id.context("no ID")?.to_owned(), *statuses.borrow());
                record.lock().push((id, serde_json::from_slice(&body)?, status == Some(204)));
                let Some(status) = status else { return std::future::pending().await };
                let head =
                    format!("HTTP/1.1 {status} \r\nConnection: close\r\nLocation: /\r\n\r\n");
                anyhow::Ok(stream.write_all(head.as_bytes()).await?)
            }
        };
        server.spawn(async move {
            let mut calls = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                calls.spawn(answer(stream));
            }
        });
        Self { address, status, requests, _server: server }
    }

    /// Creates a webhook for this receiver, and returns its path in the API.
    async fn subscribe(&self, caller: &Caller, events: Value) -> String {
        let new = json!({"url": format!("http://{}/hook", self.address), "events": events});
        format!("/webhooks/{}", text(&caller.post("/webhooks", new).await.expect(201)["id"]))
    }

    /// Waits until `count` messages have been accepted, and returns each once, in order.
    async fn accepted(&self, count: usize) -> Vec<Value> {
        let has_all = async || {
            let (mut ids, requests) = (BTreeSet::new(), self.requests.lock().clone());
            let accepted = requests.into_iter().filter(|(id, _, ok)| *ok && ids.insert(id.clone()));
            let messages = Vec::from_iter(accepted.map(|(_, body, _)| body));
            ensure!(messages.len() >= count, "only {} came", messages.len());
            Ok(messages)
        };
        until("the deliveries", has_all).await.unwrap()
    }
}

fn allowing_loopback() -> Spec {
    small().with_router_flags(&["--webhook-allow", "127.0.0.1"])
}

async fn await_state(caller: &Caller, path: &str, state: &str) -> Value {
    let is_so = async || -> Result<Value> {
        let webhook = caller.get(path).await.expect(200);
        ensure!(webhook["state"] == state, "{webhook}");
        Ok(webhook)
    };
    until("the webhook's state", is_so).await.unwrap()
}

fn summary(message: &Value) -> String {
    format!("{} {}", text(&message["type"]), message["data"]["code"].as_str().unwrap_or_default())
}

#[tokio::test]
async fn each_webhook_gets_its_own_events_while_another_receiver_hangs() {
    let cluster = TestCluster::start(with_quick_clicks(allowing_loopback())).await;
    let [admin, other] = Caller::admins(&cluster);
    let (ann, bob) = (admin.enrol("ann", "editor").await, other.enrol("bob", "editor").await);
    ann.post("/links", json!({"url": PAGE, "alias": "earlier"})).await.expect(201);
    let (hers, deletions) = (Receiver::start(Some(204)).await, Receiver::start(Some(204)).await);
    let hanging = Receiver::start(None).await;
    hanging.subscribe(&ann, Value::Null).await;
    let path = hers.subscribe(&ann, Value::Null).await;
    deletions.subscribe(&admin, json!(["link.deleted"])).await;
    bob.get(&path).await.expect(404);
    bob.delete(&path).await.expect(404);
    assert_eq!(bob.get("/webhooks").await.expect(200)["webhooks"], json!([]));
    assert!(!admin.get("/webhooks").await.expect(200).to_string().contains("whsec"));

    for (caller, code) in [(&bob, "his"), (&ann, "hers")] {
        caller.post("/links", json!({"url": PAGE, "alias": code})).await.expect(201);
        click(caller, code, 1).await;
        caller.patch(&format!("/links/{code}"), json!({"url": OTHER_PAGE})).await.expect(200);
        caller.delete(&format!("/links/{code}")).await.expect(204);
    }
    let (clicks, changes): (Vec<_>, Vec<_>) =
        hers.accepted(4).await.into_iter().partition(|it| it["type"] == "link.clicked");
    let summaries = Vec::from_iter(changes.iter().map(summary));
    assert_eq!(summaries, ["link.created hers", "link.updated hers", "link.deleted hers"]);
    assert_eq!(changes[1]["data"]["link"]["url"], OTHER_PAGE);
    let [click] = &clicks[0]["data"]["clicks"].as_array().unwrap()[..] else {
        panic!("{clicks:?}")
    };
    assert_eq!(
        json!([click["code"], click["browser"], click["address"]]),
        json!(["hers", "Firefox", ""])
    );
    let deleted = BTreeSet::from_iter(deletions.accepted(2).await.iter().map(summary));
    assert_eq!(Vec::from_iter(deleted), ["link.deleted hers", "link.deleted his"]);
    assert!(!hanging.requests.lock().is_empty());
}

#[tokio::test]
async fn changes_outlast_a_dead_receiver_and_dead_routers_and_an_erased_link_is_not_sent() {
    let mut cluster = TestCluster::start(allowing_loopback()).await;
    let [admin, _] = Caller::admins(&cluster);
    let receiver = Receiver::start(Some(307)).await;
    let path = &receiver.subscribe(&admin, json!(["link.created", "link.updated"])).await;
    let secret = json!({"url": "https://example.com/patient", "alias": "secret"});
    admin.post("/links", secret).await.expect(201);
    admin.batch(vec![json!({"url": PAGE, "tags": ["t"]}); 300]).await;
    admin.post("/bulk", json!({"action": "disable", "tag": "t"})).await.expect(200);
    let failing = await_state(&admin, path, "failing").await;
    assert_eq!(failing["last_error"], "it answered with status 307 Temporary Redirect");
    admin.delete("/links/secret?erase=true").await.expect(204);

    cluster.routers.iter_mut().for_each(|router| router.process.kill().unwrap());
    receiver.status.send_replace(Some(204));
    cluster.routers[1].process.restart().unwrap();
    cluster.routers[1].ready().await.unwrap();
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for message in receiver.accepted(601).await {
        assert!(!message.to_string().contains("patient"), "{message}");
        let change = &message["data"];
        versions.entry(text(&change["code"])).or_default().push(change["version"].clone());
    }
    assert_eq!(versions.remove("secret"), Some(vec![json!(1)]));
    assert!(versions.len() == 300 && versions.values().all(|seen| *seen == [1, 2]), "{versions:?}");
    let [_, admin] = Caller::admins(&cluster);
    assert!(await_state(&admin, path, "active").await["last_delivered_at"].is_string());
}

#[tokio::test]
async fn a_name_for_a_private_address_is_refused_when_connecting() {
    let cluster = TestCluster::start(small()).await;
    let [admin, _] = Caller::admins(&cluster);
    let receiver = Receiver::start(Some(204)).await;
    for (url, cause) in [
        (format!("http://{}/", receiver.address), "is private"),
        ("ftp://example.com/".to_owned(), "http:// or https://"),
        (format!("https://example.com/{}", "a".repeat(2048)), "longer than"),
    ] {
        admin.post("/webhooks", json!({"url": url})).await.assert_problem(422, cause);
    }
    let url = format!("http://localhost:{}/", receiver.address.port());
    admin
        .post("/webhooks", json!({"url": url, "events": []}))
        .await
        .assert_problem(422, "events: ");
    let id = text(&admin.post("/webhooks", json!({"url": url})).await.expect(201)["id"]);
    admin.post("/links", json!({"url": PAGE})).await.expect(201);
    let failing = await_state(&admin, &format!("/webhooks/{id}"), "failing").await;
    assert!(text(&failing["last_error"]).contains("--webhook-allow"), "{failing}");
    assert!(receiver.requests.lock().is_empty());
}

//! The client against a scripted server, for the answers that a healthy router never gives.

mod paging;
mod retries;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};

use crate::*;

/// Runs `call` against a server under the path `/s` that sends `responses` in turn, and then hangs
/// up on whoever calls. Returns the call's outcome and the requests.
async fn converse<T>(responses: &[&str], call: impl AsyncFnOnce(Client) -> T) -> (T, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client =
        Client::new(format!("http://{}/s/", listener.local_addr().unwrap()), "k3y").unwrap();
    let mut requests = Vec::new();
    let server = async {
        for response in responses.iter().chain(std::iter::repeat(&"")) {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") {
                assert_ne!(stream.read_line(&mut request).await.unwrap(), 0, "{request}");
            }
            let length = header(&request, "content-length").map_or(0, |n| n.parse().unwrap());
            (&mut stream).take(length).read_to_string(&mut request).await.unwrap();
            requests.push(request);
            stream.write_all(response.as_bytes()).await.unwrap();
        }
    };
    let outcome = tokio::select! {
        outcome = call(client) => outcome,
        () = server => unreachable!("it serves for ever"),
    };
    (outcome, requests)
}

/// As [`converse`], for one attempt.
async fn exchange<T>(response: &str, call: impl AsyncFnOnce(Client) -> T) -> (T, String) {
    let once = async |client: Client| call(client.with_retry(Retry::NEVER)).await;
    let (outcome, requests) = converse(&[response], once).await;
    let [request] = requests.try_into().unwrap();
    (outcome, request)
}

fn header<'a>(request: &'a str, name: &str) -> Option<&'a str> {
    request.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn link(code: &str) -> Value {
    let mut link = json!(Link::default());
    link["code"] = code.into();
    link
}

fn response(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

async fn failure_of_create(response: &str) -> Error {
    exchange(response, async |client| client.create(&NewLink::new("u")).await).await.0.unwrap_err()
}

#[tokio::test]
async fn an_edit_sends_key_condition_and_patch() {
    let patch = LinkPatch { expires_at: Some(None), ..LinkPatch::default() };
    let etag = ETag::from("\"1\"".to_owned());
    let (edited, request) =
        exchange(&response(200, "etag: \"2\"\r\n", link("café")), async |client| {
            client.edit("café/?", &patch, Some(&etag)).await.unwrap()
        })
        .await;

    assert!(request.starts_with("PATCH /s/api/v1/links/caf%C3%A9%2F%3F HTTP/1.1"), "{request}");
    assert!(request.contains("authorization: Bearer k3y\r\n"), "{request}");
    assert!(request.contains("if-match: \"1\"\r\n"), "{request}");
    assert!(request.ends_with(r#"{"expires_at":null}"#), "{request}");
    assert_eq!((edited.link.code.as_str(), edited.etag.as_str()), ("café", "\"2\""));
}

#[tokio::test]
async fn a_visit_carries_no_key_and_is_not_followed() {
    let redirect = response(302, "location: /elsewhere\r\nterse-stale: 1\r\n", "");
    let (visit, request) = exchange(&redirect, async |client| client.visit("abc").await).await;
    assert!(request.starts_with("GET /s/abc ") && !request.contains("k3y"), "{request}");
    assert_eq!(
        visit.unwrap(),
        Visit { status: 302, location: Some("/elsewhere".into()), stale: true }
    );
}

#[tokio::test]
async fn a_refusal_is_final_but_a_503_is_not() {
    for (status, unknown) in [(409, false), (503, true)] {
        let problem = json!({"title": "T", "status": status, "detail": "why"});
        let error = failure_of_create(&response(status, "", problem)).await;
        assert_eq!((error.status(), error.outcome_unknown()), (Some(status), unknown));
        assert_eq!(error.problem().unwrap().detail, "why");
    }
}

#[tokio::test]
async fn a_lost_or_foreign_answer_leaves_the_outcome_unknown() {
    let cut_short = "HTTP/1.1 201 Created\r\ncontent-length: 9\r\n\r\n{";
    for lost in ["", cut_short] {
        let error = failure_of_create(lost).await;
        assert!(matches!(error, Error::NoAnswer(_)) && error.outcome_unknown(), "{error:?}");
    }
    for status in [200, 301, 502] {
        let error = failure_of_create(&response(status, "", "<html>")).await;
        assert!(matches!(error, Error::BadAnswer { .. }) && error.outcome_unknown(), "{error:?}");
    }
}

#[tokio::test]
async fn a_batch_must_answer_for_every_link() {
    let short = response(200, "", json!({"results": []}));
    let call = async |client: Client| client.create_batch(&[NewLink::new("u")]).await;
    assert!(matches!(exchange(&short, call).await.0, Err(Error::BadAnswer { status: 200, .. })));
}

#[tokio::test]
async fn a_closed_port_is_not_sent_to_but_a_silent_one_may_be() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let client = Client::new(format!("http://{}", socket.local_addr().unwrap()), "k3y").unwrap();
    let client = client.with_retry(Retry::NEVER);
    let error = client.delete("abc", None).await.unwrap_err();
    assert!(matches!(error, Error::NotSent(_)) && !error.outcome_unknown(), "{error:?}");

    let _silent = socket.listen(1).unwrap();
    let impatient = client.with_timeout(Duration::from_millis(20));
    assert!(matches!(impatient.delete("abc", None).await, Err(Error::NoAnswer(_))));
}

#[tokio::test]
async fn a_link_on_another_domain_is_named_with_it() {
    let mut link = Link::default();
    (link.code, link.domain) = ("abc".into(), Some("go.example".into()));
    let done = response(204, "", "");
    let (_, request) =
        exchange(&done, async |client| client.delete(&link, None).await.unwrap()).await;
    assert!(request.starts_with("DELETE /s/api/v1/links/abc?domain=go.example "), "{request}");
    let (_, request) = exchange(&done, async |client| client.head(&link).await.unwrap()).await;
    assert!(request.starts_with("HEAD /s/abc "), "{request}");
    assert_eq!(header(&request, "host"), Some("go.example"));
}

#[tokio::test]
async fn what_a_url_would_lose_is_not_sent() {
    for code in ["", ".", "..", "a\tb"] {
        let (outcome, requests) =
            converse(&[], async |client| client.delete(code, None).await).await;
        assert!(matches!(outcome, Err(Error::NotSent(_))) && requests.is_empty(), "{code:?}");
    }
}

#[test]
fn calls_can_be_spawned() {
    fn is_send(_: impl Send) {}
    let client = Client::anonymous("http://sho.example").unwrap();
    is_send(client.create_batch(&[]));
    is_send(client.get("abc"));
    is_send(client.rules().all());
}

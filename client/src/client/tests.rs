//! The client against a scripted server, for the answers that a healthy router never gives.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};

use super::*;

/// Runs `call` against a server under the path `/s` that reads one request and sends `response`.
/// Returns the call's outcome and the request.
async fn exchange<T>(response: &str, call: impl AsyncFnOnce(Client) -> T) -> (T, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client =
        Client::new(format!("http://{}/s/", listener.local_addr().unwrap()), "k3y").unwrap();
    let server = async {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") {
            assert_ne!(stream.read_line(&mut request).await.unwrap(), 0, "{request}");
        }
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        (&mut stream).take(length).read_to_string(&mut request).await.unwrap();
        stream.write_all(response.as_bytes()).await.unwrap();
        request
    };
    tokio::join!(call(client), server)
}

fn response(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}

async fn failure_of_create(response: &str) -> Error {
    exchange(response, async |client| client.create(&NewLink::new("u")).await).await.0.unwrap_err()
}

#[tokio::test]
async fn an_edit_sends_key_condition_and_patch() {
    let time = "2030-01-01T00:00:00Z";
    let link = json!({
        "code": "café", "short_url": "s", "url": "u", "owner": "o", "disabled": false,
        "created_at": time, "updated_at": time,
    });
    let patch = LinkPatch { expires_at: Some(None), ..LinkPatch::default() };
    let etag = ETag::from("\"1\"".to_owned());
    let (edited, request) = exchange(&response(200, "etag: \"2\"\r\n", link), async |client| {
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
    let error = client.delete("abc", None).await.unwrap_err();
    assert!(matches!(error, Error::NotSent(_)) && !error.outcome_unknown(), "{error:?}");

    let _silent = socket.listen(1).unwrap();
    let impatient = client.with_timeout(Duration::from_millis(20));
    assert!(matches!(impatient.delete("abc", None).await, Err(Error::NoAnswer(_))));
}

#[test]
fn bad_settings_are_refused_and_the_key_is_never_shown() {
    assert!(matches!(Client::new("sho.example", "k3y"), Err(Error::BaseUrl(_))));
    assert!(matches!(Client::new("http://sho.example", "k3y\n"), Err(Error::Key)));
    assert!(!format!("{:?}", Client::new("http://sho.example", "k3y").unwrap()).contains("k3y"));
    assert!(["", ".", "..", "a\tb"].iter().all(|code| segment(code).is_err()));
}

#[test]
fn only_this_machine_bypasses_the_proxy() {
    let direct = |host| is_loopback(&format!("http://{host}:8080").parse().unwrap());
    assert!(["localhost", "a.localhost.", "127.0.0.2", "0.0.0.0", "[::1]"].into_iter().all(direct));
    assert!(!["localhost.example", "notlocalhost", "203.0.113.7"].into_iter().any(direct));
}

//! Calls the API with any JSON, and without the typed client's retries.

use reqwest::{Method, header::HeaderMap, redirect::Policy};
use serde_json::{Value, json};
use terse_testkit::{Spec, TIMEOUT};

use crate::cluster::{TestCluster, spec};

pub const PAGE: &str = "https://example.com/page";
pub const OTHER_PAGE: &str = "https://example.com/other";

/// Two routers of one node, for what does not depend on replicas.
pub fn small() -> Spec {
    Spec { nodes: 1, replicas: 1, ranges: 4, ..spec() }
}

#[derive(Clone)]
pub struct Caller {
    http: reqwest::Client,
    pub url: String,
    pub key: Option<String>,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Answer {
    line: String,
    pub status: u16,
    pub headers: HeaderMap,
    /// `null` unless the body is JSON.
    pub json: Value,
}

impl Caller {
    /// The admin, at each of the two routers.
    pub fn admins(cluster: &TestCluster) -> [Self; 2] {
        [0, 1].map(|router| Self::new(&cluster.routers[router].url(), &cluster.spec.admin_key))
    }

    pub fn new(url: &str, key: &str) -> Self {
        #[expect(deprecated, reason = "it is the provider that the client uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().redirect(Policy::none()).timeout(TIMEOUT);
        let (url, key) = (url.to_owned(), Some(key.to_owned()));
        Self { http: http.build().unwrap(), url, key, headers: Vec::new() }
    }

    pub fn with_key(&self, key: Option<&str>) -> Self {
        Self { key: key.map(str::to_owned), ..self.clone() }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut caller = self.clone();
        caller.headers.push((name, value.to_owned()));
        caller
    }

    /// Makes a key, and returns its holder at the same router.
    pub async fn enrol(&self, owner: &str, role: &str) -> Self {
        let made = self.post("/keys", json!({"owner": owner, "role": role})).await.expect(201);
        self.with_key(made["key"].as_str())
    }

    /// `path` follows `/api/v1`. A body of `null` is not sent.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Answer {
        self.send(method, &format!("/api/v1{path}"), body).await
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.call("GET", path, Value::Null).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        self.call("POST", path, body).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Answer {
        self.call("PATCH", path, body).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.call("DELETE", path, Value::Null).await
    }

    /// Where a visit leads, or else its status.
    pub async fn visit(&self, code: &str) -> Result<String, u16> {
        let answer = self.with_key(None).send("GET", &format!("/{code}"), Value::Null).await;
        answer.header("location").map(str::to_owned).ok_or(answer.status)
    }

    /// The `field` of every item of every page. `path` ends where a parameter may follow.
    pub async fn all(&self, path: &str, list: &str, field: &str) -> Vec<String> {
        let (mut found, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}&cursor={cursor}")).await.expect(200);
            found.extend(page[list].as_array().unwrap().iter().map(|item| text(&item[field])));
            match page["next"].as_str() {
                Some(next) => next.clone_into(&mut cursor),
                None => return found,
            }
        }
    }

    /// The links of a batch, all of which must succeed.
    pub async fn batch(&self, links: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let answer = self.post("/batch", json!({"links": Vec::from_iter(links)})).await.expect(200);
        let link =
            |result: &Value| result.get("link").unwrap_or_else(|| panic!("{result}")).clone();
        answer["results"].as_array().unwrap().iter().map(link).collect()
    }

    async fn send(&self, method: &str, path: &str, body: Value) -> Answer {
        let url = format!("{}{path}", self.url);
        let mut request = self.http.request(method.parse::<Method>().unwrap(), url);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        if !body.is_null() {
            request = request.json(&body);
        }
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let json = serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default();
        Answer { line: format!("{method} {path}"), status, headers, json }
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}: {}", self.line, self.json);
        self.json
    }

    #[track_caller]
    pub fn assert_problem(self, status: u16, words: &str) {
        assert_eq!(self.header("content-type"), Some("application/problem+json"), "{self:?}");
        let detail = text(&self.expect(status)["detail"]);
        assert!(detail.contains(words), "{detail:?} does not say {words:?}");
    }
}

#[track_caller]
pub fn text(json: &Value) -> String {
    json.as_str().unwrap_or_else(|| panic!("{json} is not a string")).to_owned()
}

pub fn codes<'a>(links: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    links.into_iter().map(|link| text(&link["code"])).collect()
}

pub fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

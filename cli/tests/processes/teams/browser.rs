//! Calls the console as a browser does, but follows no redirect by itself.

use std::collections::BTreeMap;

use reqwest::header::{COOKIE, LOCATION, SET_COOKIE};
use reqwest::{RequestBuilder, redirect::Policy};
use ring::digest::{SHA256, digest};
use serde_json::json;
use terse_testkit::TIMEOUT;

use super::provider::Provider;
use crate::api::caller::Caller;

#[derive(Clone)]
pub struct Browser {
    pub http: reqwest::Client,
    pub url: String,
    pub cookies: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    pub location: String,
    pub html: String,
}

impl Page {
    #[track_caller]
    pub fn assert_says(&self, status: u16, words: &str) {
        let main = self.html.split_once("<body").map_or("", |(_, main)| main);
        assert!(
            self.status == status && main.contains(words),
            "{} {}: {main}",
            self.status,
            self.location
        );
    }
}

impl Browser {
    pub fn of(router: &Caller) -> Browser {
        let http = reqwest::Client::builder().no_proxy().redirect(Policy::none()).timeout(TIMEOUT);
        Browser { http: http.build().unwrap(), url: router.url.clone(), cookies: BTreeMap::new() }
    }

    /// Signs in with the caller's key.
    pub async fn with_key(caller: &Caller) -> Browser {
        let mut browser = Browser::of(caller);
        if let Some(key) = &caller.key {
            assert_eq!(browser.post("/-/sign-in", &format!("key={key}")).await.status, 303);
        }
        browser
    }

    /// `url` may be a path.
    pub async fn get(&mut self, url: &str) -> Page {
        let base = if url.starts_with('/') { &self.url } else { "" };
        self.send(self.http.get(format!("{base}{url}"))).await
    }

    pub async fn post(&mut self, path: &str, form: &str) -> Page {
        self.send(self.http.post(format!("{}{path}", self.url)).body(form.to_owned())).await
    }

    /// Goes to the provider and back, and returns the router's answer to that.
    pub async fn sign_on(&mut self, provider: &Provider, person: &str, query: &str) -> Page {
        let start = self.get(&format!("/-/oidc/start{query}")).await;
        self.get(&provider.authorize(&start.location, person)).await
    }

    async fn send(&mut self, request: RequestBuilder) -> Page {
        let cookies = self.cookies.iter().map(|(name, value)| format!("{name}={value}"));
        let response =
            request.header(COOKIE, Vec::from_iter(cookies).join("; ")).send().await.unwrap();
        for line in response.headers().get_all(SET_COOKIE) {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            let (name, value) = pair.split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        self.cookies.retain(|_, value| !value.is_empty());
        let location = response.headers().get(LOCATION).map_or("", |it| it.to_str().unwrap());
        let (status, location) = (response.status().as_u16(), location.to_owned());
        Page { status, location, html: response.text().await.unwrap() }
    }
}

/// Returns the code with which the browser would come back to a program that knows `verifier`.
pub async fn program_code(
    router: &Caller,
    provider: &Provider,
    person: &str,
    verifier: &str,
) -> String {
    let query = format!("?port=9&challenge={}", hex::encode(digest(&SHA256, verifier.as_bytes())));
    let page = Browser::of(router).sign_on(provider, person, &query).await;
    let code = page.location.strip_prefix("http://127.0.0.1:9/?code=");
    code.unwrap_or_else(|| panic!("{page:?}")).to_owned()
}

/// Signs a person in as `terse login` does, and returns them as a caller of the API.
pub async fn log_in(router: &Caller, provider: &Provider, person: &str) -> Caller {
    let new = json!({"code": program_code(router, provider, person, "v").await, "verifier": "v"});
    router
        .with_key(router.with_key(None).post("/sessions", new).await.expect(201)["token"].as_str())
}

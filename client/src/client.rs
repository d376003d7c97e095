//! The calls.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue, IF_MATCH};
use reqwest::{Certificate, Method, RequestBuilder, StatusCode, redirect};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Serialize;
use terse_model::BaseUrl;
use terse_model::api::BatchResults;
use url::{Host, Url};

use crate::answer::Answer;
use crate::{BatchResult, ETag, Error, Link, LinkPatch, NewLink, Versioned, Visit};

/// Longer than a router waits for an election and a lease, so that its verdict arrives first.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Shorter than the whole timeout, so that an unreachable router is reported as "not sent".
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Servers close idle connections, and a request that races with that has an unknown outcome. So
/// we drop ours well before any server would.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A handle on one router. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: HeaderValue,
    timeout: Duration,
}

impl Client {
    /// A client of the router at `base_url`, such as `https://sho.rt` or `https://example.com/s`.
    /// It connects on the first call.
    pub fn new(base_url: impl AsRef<str>, key: impl AsRef<str>) -> Result<Client, Error> {
        Client::build(base_url.as_ref(), key.as_ref(), None)
    }

    /// As [`new`](Client::new), but trusts the certificates in `pem` in place of the system's: a
    /// private authority's, or a router's self-signed one.
    pub fn trusting(
        base_url: impl AsRef<str>,
        key: impl AsRef<str>,
        pem: &[u8],
    ) -> Result<Client, Error> {
        let authorities = authorities(pem).ok_or(Error::Authorities)?;
        Client::build(base_url.as_ref(), key.as_ref(), Some(authorities))
    }

    fn build(
        base_url: &str,
        key: &str,
        trusted: Option<Vec<Certificate>>,
    ) -> Result<Client, Error> {
        let base: BaseUrl = base_url.parse().map_err(Error::BaseUrl)?;
        let base = Url::parse(&base.to_string()).expect("a BaseUrl is a URL");
        let authorization = bearer(key).ok_or(Error::Key)?;
        let http = connections(&base, trusted).map_err(Error::transport)?;
        Ok(Client { http, base, authorization, timeout: DEFAULT_TIMEOUT })
    }

    /// Limits each call, from connecting to the answer's last byte. The default is 30 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Client {
        Client { timeout, ..self }
    }

    /// Creates a link. An alias that is taken is refused with 409.
    pub async fn create(&self, link: &NewLink) -> Result<Link, Error> {
        Answer::to(self.api(Method::POST, &["links"]).json(link)).await?.success()?.json()
    }

    /// As [`create`](Client::create), with the tag for a conditional change that follows.
    pub async fn create_versioned(&self, link: &NewLink) -> Result<Versioned, Error> {
        Answer::to(self.api(Method::POST, &["links"]).json(link)).await?.success()?.versioned()
    }

    /// Creates up to [`MAX_BATCH`](crate::MAX_BATCH) links. Each succeeds or fails on its own, and
    /// the results are in their order.
    pub async fn create_batch(&self, links: &[NewLink]) -> Result<Vec<BatchResult>, Error> {
        #[derive(Serialize)]
        struct Batch<'a> {
            links: &'a [NewLink],
        }
        let request = self.api(Method::POST, &["batch"]).json(&Batch { links });
        let answer = Answer::to(request).await?.success()?;
        let BatchResults { results } = answer.json()?;
        if results.len() != links.len() {
            let cause = format!("it has {} results for {} links", results.len(), links.len());
            return Err(Error::bad_answer(answer.status, cause));
        }
        Ok(results)
    }

    /// Reads a link. An unknown code is refused with 404, and a deleted link with 410.
    pub async fn get(&self, code: &str) -> Result<Versioned, Error> {
        Answer::to(self.link(Method::GET, code, None)?).await?.success()?.versioned()
    }

    /// Changes a link. With `if_match`, a link that has changed since is refused with 412.
    pub async fn edit(
        &self,
        code: &str,
        patch: &LinkPatch,
        if_match: Option<&ETag>,
    ) -> Result<Versioned, Error> {
        let request = self.link(Method::PATCH, code, if_match)?.json(patch);
        Answer::to(request).await?.success()?.versioned()
    }

    /// Deletes a link. With `if_match`, a link that has changed since is refused with 412.
    pub async fn delete(&self, code: &str, if_match: Option<&ETag>) -> Result<(), Error> {
        let answer = Answer::to(self.link(Method::DELETE, code, if_match)?).await?.success()?;
        // There is no body to tell us that it was Terse that said yes.
        match answer.status {
            StatusCode::NO_CONTENT => Ok(()),
            other => Err(Error::bad_answer(other, "a delete is answered with 204")),
        }
    }

    /// Visits a link as a stranger would, without the key. Every status is an `Ok`.
    pub async fn visit(&self, code: &str) -> Result<Visit, Error> {
        Ok(Answer::to(self.request(Method::GET, &[segment(code)?])).await?.visit())
    }

    /// Whether the router says that it is ready to serve.
    pub async fn ready(&self) -> Result<bool, Error> {
        match Answer::to(self.request(Method::GET, &["-", "ready"])).await?.status {
            StatusCode::OK => Ok(true),
            StatusCode::SERVICE_UNAVAILABLE => Ok(false),
            other => Err(Error::bad_answer(other, "readiness is answered with 200 or 503")),
        }
    }

    fn link(
        &self,
        method: Method,
        code: &str,
        if_match: Option<&ETag>,
    ) -> Result<RequestBuilder, Error> {
        let request = self.api(method, &["links", segment(code)?]);
        Ok(match if_match {
            Some(etag) => request.header(IF_MATCH, etag.as_str()),
            None => request,
        })
    }

    fn api(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let path = [&["api", "v1"], path].concat();
        self.request(method, &path).header(AUTHORIZATION, self.authorization.clone())
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(path);
        self.http.request(method, url).timeout(self.timeout)
    }
}

/// Refuses what a URL would drop rather than escape, and so aim the call at something else.
fn segment(code: &str) -> Result<&str, Error> {
    if matches!(code, "" | "." | "..") || code.contains(['\t', '\n', '\r']) {
        return Err(Error::NotSent(format!("{code:?} is not a code").into()));
    }
    Ok(code)
}

fn bearer(key: &str) -> Option<HeaderValue> {
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return None;
    }
    let mut value = HeaderValue::try_from(format!("Bearer {key}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn authorities(pem: &[u8]) -> Option<Vec<Certificate>> {
    let parse = |der: CertificateDer<'_>| {
        // reqwest would find a bad one too, but could only say that building failed.
        RootCertStore::empty().add(der.clone()).ok()?;
        Certificate::from_der(&der).ok()
    };
    let all: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(pem).map(|der| parse(der.ok()?)).collect();
    all.filter(|all| !all.is_empty())
}

fn connections(base: &Url, trusted: Option<Vec<Certificate>>) -> reqwest::Result<reqwest::Client> {
    // This fails only if the program has chosen a provider already, and then its choice stands.
    #[expect(deprecated, reason = "the post-quantum provider adds minutes of C to each build")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("terse-client/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT);
    if let Some(trusted) = trusted {
        builder = builder.tls_certs_only(trusted);
    } else if base.scheme() == "http" {
        // Loading the system's certificates is slow, and fails in an image that has none.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(base) {
        // A proxy's loopback is not ours, and it would see the key.
        builder = builder.no_proxy();
    }
    builder.build()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => {
            address.to_canonical().is_loopback() || address.is_unspecified()
        }
        None => false,
    }
}

#[cfg(test)]
mod tests;

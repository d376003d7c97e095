//! Sends JSON to other people's servers: the operator's scanner, and users' webhooks.
//!
//! A user must not be able to aim the router at its own network. So a webhook's address is checked
//! when the connection is made, after its name has been resolved, and no redirect is followed.

use std::{
    error::Error,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use reqwest::{
    Client, Url,
    dns::{Addrs, Name, Resolve, Resolving},
};

use crate::config::{AddressPolicy, PrivateAddress, http_client};

/// The time for one attempt, from connecting to the end of the answer.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// Why a server did not accept a delivery. No message quotes the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DeliveryError {
    #[error(transparent)]
    Private(#[from] PrivateAddress),
    #[error("no answer came: {0}")]
    NoAnswer(String),
    #[error("it answered with status {0}")]
    Status(StatusCode),
    #[error("its answer is over {MAX_ANSWER_BYTES} bytes")]
    TooLarge,
}

impl From<reqwest::Error> for DeliveryError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::NoAnswer(format!("timed out after {} s", TIMEOUT.as_secs()));
        }
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source());
        Self::NoAnswer(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

/// A client of servers that an [`AddressPolicy`] allows. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Deliverer {
    http: Client,
    policy: Arc<AddressPolicy>,
}

impl Deliverer {
    /// Returns a client for URLs with the scheme of `url`.
    pub fn new(url: &Url, policy: AddressPolicy) -> reqwest::Result<Self> {
        let policy = Arc::new(policy);
        let http = http_client(url)
            .dns_resolver(Resolver(policy.clone()))
            .user_agent(concat!("Terse/", env!("CARGO_PKG_VERSION")))
            .timeout(TIMEOUT);
        Ok(Self { http: http.build()?, policy })
    }

    /// Posts `json`, and returns the start of an answer whose status is a success.
    pub async fn post(
        &self,
        url: &Url,
        headers: HeaderMap,
        json: Bytes,
    ) -> Result<Answer, DeliveryError> {
        // A URL with an address does not pass through the resolver.
        self.policy.check_host(url)?;
        let request = self.http.post(url.clone()).header(CONTENT_TYPE, "application/json");
        let answer = request.headers(headers).body(json).send().await?;
        let status = answer.status();
        if status.is_success() { Ok(Answer(answer)) } else { Err(DeliveryError::Status(status)) }
    }
}

/// An answer whose body has not been read. Reading it frees the connection for the next delivery.
pub(crate) struct Answer(reqwest::Response);

impl Answer {
    pub async fn body(mut self) -> Result<Vec<u8>, DeliveryError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.0.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(DeliveryError::TooLarge);
            }
        }
        Ok(body)
    }
}

/// Resolves names as the system does, and leaves out the addresses that the policy forbids.
struct Resolver(Arc<AddressPolicy>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let is_allowed = |address: IpAddr| policy.allows(address);
            let allowed: Vec<SocketAddr> = found.filter(|it| is_allowed(it.ip())).collect();
            if allowed.is_empty() {
                return Err(PrivateAddress.into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

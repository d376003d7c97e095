//! HTTP requests to the identity provider, and the difference between its refusal and its outage.

use std::{error::Error, iter, time::Duration};

use futures_util::future::BoxFuture;
use http::StatusCode;
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use url::Url;

use crate::config::{http_client, is_protected};

const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// An error's text is cut here, since it may quote the provider's response.
const MAX_CAUSE_BYTES: usize = 300;

/// Why the provider did not vouch for a person.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ProviderError {
    /// It has given no verdict, so a session is kept for later.
    #[error("the identity provider is not available: {0}")]
    Outage(String),
    #[error("the identity provider's answer was not accepted: {0}")]
    Refused(String),
}

impl ProviderError {
    pub(super) fn refused(cause: &str) -> Self {
        Self::Refused(cause.to_owned())
    }

    /// Converts one of the library's errors, which is a refusal unless the transport has caused it.
    pub(super) fn from_cause(error: impl Error + 'static) -> Self {
        let causes = || iter::successors(Some(&error as &dyn Error), |it| Error::source(*it));
        if let Some(outage) = causes().find_map(|cause| cause.downcast_ref::<Self>()) {
            return outage.clone();
        }
        let text = Vec::from_iter(causes().map(ToString::to_string)).join(": ");
        Self::refused(&text[..text.floor_char_boundary(MAX_CAUSE_BYTES)])
    }

    pub(super) fn into_outage(self) -> Self {
        let (Self::Outage(cause) | Self::Refused(cause)) = self;
        Self::Outage(cause)
    }
}

/// The HTTP client for one provider.
pub(super) struct Transport(reqwest::Client);

impl Transport {
    pub fn new(issuer: &Url) -> reqwest::Result<Self> {
        // A pooled connection would be driven by the thread of whichever worker had opened it.
        http_client(issuer).timeout(TIMEOUT).pool_max_idle_per_host(0).build().map(Self)
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, ProviderError> {
        let outage = |error: reqwest::Error| ProviderError::from_cause(error).into_outage();
        let request = reqwest::Request::try_from(request).map_err(outage)?;
        if !is_protected(request.url()) {
            return Err(ProviderError::Outage(format!("{} is not an https URL", request.url())));
        }
        let mut response = self.0.execute(request).await.map_err(outage)?;
        let status = response.status();
        let is_verdict = status.is_success()
            || matches!(
                status,
                StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
            );
        // A page, as of a proxy during maintenance, is not the provider's own answer.
        let content_type = response.headers().get(http::header::CONTENT_TYPE);
        if !is_verdict
            || (status.is_success()
                && content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/html")))
        {
            return Err(ProviderError::Outage(format!("{} answered {status}", response.url())));
        }
        let mut whole = HttpResponse::new(Vec::new());
        (*whole.status_mut(), *whole.headers_mut()) = (status, response.headers().clone());
        while let Some(chunk) = response.chunk().await.map_err(outage)? {
            whole.body_mut().extend_from_slice(&chunk);
            if whole.body().len() > MAX_RESPONSE_BYTES {
                return Err(ProviderError::Outage("its response is too large".to_owned()));
            }
        }
        Ok(whole)
    }
}

impl<'a> AsyncHttpClient<'a> for Transport {
    type Error = ProviderError;
    type Future = BoxFuture<'a, Result<HttpResponse, ProviderError>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

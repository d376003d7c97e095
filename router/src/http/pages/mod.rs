//! The pages that visitors see, which an operator may replace.

mod design;
mod folder;
mod template;

use std::path::Path;

use axum::{body::Body, response::Response};
use bytes::Bytes;
use design::Design;
pub(super) use design::Page;
pub use folder::PagesError;
use http::{HeaderValue, StatusCode, header};
use template::Template;

use crate::limits::RetryAfter;

/// Seconds. An election is over by then.
pub(super) const RETRY_AFTER: HeaderValue = HeaderValue::from_static("1");
pub(super) const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

/// No script runs, even if an operator's page were to put a placeholder where escaping is no help.
/// `form-action` is left open, since browsers also hold the redirect after a form to it.
const OWN_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'";
const OPERATORS_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline' 'self' https:; \
    img-src 'self' https: data:; font-src 'self' https: data:; base-uri 'none'; frame-ancestors 'none'";

/// In the order of [`Page`].
pub struct Pages(Vec<Ready>);

struct Ready {
    status: StatusCode,
    template: Template,
    /// For a page that can show a user's text.
    policy: Option<HeaderValue>,
}

impl Ready {
    /// The error is a placeholder that the page does not have.
    fn new(page: Page, html: Bytes, policy: &'static str) -> Result<Self, String> {
        let Design { status, placeholders, .. } = page.design();
        let policy = placeholders.contains(&"code").then(|| HeaderValue::from_static(policy));
        Ok(Self { status, template: Template::parse(html, placeholders)?, policy })
    }
}

impl Default for Pages {
    fn default() -> Self {
        let own = |page: Page| Ready::new(page, page.design().html.into(), OWN_POLICY);
        Self(Page::ALL.map(|page| own(page).expect("it has only its own placeholders")).into())
    }
}

impl Pages {
    /// Terse's own pages, but for those that `folder` has a file for.
    pub fn load(folder: &Path) -> Result<Self, PagesError> {
        let mut pages = Self::default();
        for (page, ready) in folder::read(folder)? {
            pages.0[page as usize] = ready;
        }
        Ok(pages)
    }

    pub(super) fn show(&self, page: Page) -> Response {
        self.fill(page, &[])
    }

    /// `values` are by placeholder, and any that is left out is empty.
    pub(super) fn fill(&self, page: Page, values: &[(&str, &str)]) -> Response {
        let Ready { status, template, policy } = &self.0[page as usize];
        let mut response = respond(*status, "text/html; charset=utf-8", template.render(values));
        if let Some(policy) = policy {
            let headers = response.headers_mut();
            headers.insert(header::CONTENT_SECURITY_POLICY, policy.clone());
            headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
        }
        response
    }

    pub(super) fn refuse(&self, status: StatusCode, message: &str) -> Response {
        let mut response = self.fill(Page::Refused, &[("message", message)]);
        *response.status_mut() = status;
        response
    }

    pub(super) fn method_not_allowed(&self) -> Response {
        let mut response =
            self.refuse(StatusCode::METHOD_NOT_ALLOWED, "A short link takes GET or HEAD.");
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
        response
    }

    pub(super) fn too_many(&self, wait: RetryAfter) -> Response {
        let mut response = self.show(Page::TooMany);
        response.headers_mut().insert(header::RETRY_AFTER, wait.header());
        response
    }

    pub(super) fn unavailable(&self, request_id: &str) -> Response {
        let mut response = self.fill(Page::Unavailable, &[("request_id", request_id)]);
        response.headers_mut().insert(header::RETRY_AFTER, RETRY_AFTER);
        response
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(header::CACHE_CONTROL, NO_STORE);
    response
}

pub(super) fn text(status: StatusCode, text: &'static str) -> Response {
    respond(status, "text/plain; charset=utf-8", text)
}

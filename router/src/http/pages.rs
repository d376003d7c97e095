//! The answers that visitors see. None holds anything of a link, or of the request but its ID.

use std::sync::LazyLock;

use askama::Template;
use axum::{body::Body, response::Response};
use http::{HeaderValue, StatusCode, header};

use crate::limits::RetryAfter;

/// Seconds. An election is over by then.
pub(super) const RETRY_AFTER: HeaderValue = HeaderValue::from_static("1");
pub(super) const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

const HTML_TYPE: &str = "text/html; charset=utf-8";

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: &'static str,
    text: &'static str,
    request_id: Option<&'a str>,
}

/// Renders the page once, at its first use.
macro_rules! page {
    ($status:ident, $title:expr, $text:expr) => {{
        static HTML: LazyLock<String> =
            LazyLock::new(|| Page { title: $title, text: $text, request_id: None }.to_string());
        respond(StatusCode::$status, HTML_TYPE, HTML.as_str())
    }};
}

fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(header::CACHE_CONTROL, NO_STORE);
    response
}

pub(super) fn redirect(location: HeaderValue) -> Response {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::FOUND;
    response.headers_mut().insert(header::LOCATION, location);
    response.headers_mut().insert(header::CACHE_CONTROL, NO_STORE);
    response
}

pub(super) fn text(status: StatusCode, text: &'static str) -> Response {
    respond(status, "text/plain; charset=utf-8", text)
}

pub(super) fn home() -> Response {
    page!(
        OK,
        "Terse",
        "This service redirects short links. Make one with the terse command, or by a POST to api/v1/links."
    )
}

pub(super) fn home_without_api() -> Response {
    page!(OK, "Terse", "This service redirects short links.")
}

pub(super) fn api_only() -> Response {
    page!(NOT_FOUND, "This port serves only the API", "Short links are on the public port.")
}

pub(super) fn not_found() -> Response {
    page!(NOT_FOUND, "No such link", "Check the address. Capital and small letters matter.")
}

pub(super) fn gone() -> Response {
    page!(GONE, "This link is gone", "It has expired, or its owner has turned it off.")
}

/// It shows the ID, since this is the page that a visitor will report.
pub(super) fn unavailable(request_id: &str) -> Response {
    let page = Page {
        title: "Try again in a moment",
        text: "This link cannot be looked up right now.",
        request_id: Some(request_id),
    };
    let mut response = respond(StatusCode::SERVICE_UNAVAILABLE, HTML_TYPE, page.to_string());
    response.headers_mut().insert(header::RETRY_AFTER, RETRY_AFTER);
    response
}

pub(super) fn too_many(wait: RetryAfter) -> Response {
    let mut response =
        page!(TOO_MANY_REQUESTS, "Too many requests", "Wait a little, and try again.");
    response.headers_mut().insert(header::RETRY_AFTER, wait.header());
    response
}

pub(super) fn method_not_allowed() -> Response {
    let mut response =
        page!(METHOD_NOT_ALLOWED, "Method not allowed", "A short link takes GET or HEAD.");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

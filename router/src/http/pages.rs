//! The answers that visitors see. None holds anything of the request or of a link.

use std::sync::LazyLock;

use askama::Template;
use axum::{body::Body, response::Response};
use http::{HeaderValue, StatusCode, header};

/// Seconds. An election is over by then.
pub(super) const RETRY_AFTER: HeaderValue = HeaderValue::from_static("1");
pub(super) const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

#[derive(Template)]
#[template(path = "page.html")]
struct Page {
    title: &'static str,
    text: &'static str,
}

/// Renders the page once, at its first use.
macro_rules! page {
    ($status:ident, $title:expr, $text:expr) => {{
        static HTML: LazyLock<String> =
            LazyLock::new(|| Page { title: $title, text: $text }.to_string());
        respond(StatusCode::$status, "text/html; charset=utf-8", HTML.as_str())
    }};
}

fn respond(status: StatusCode, content_type: &'static str, body: &'static str) -> Response {
    let mut response = Response::new(Body::from(body));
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

pub(super) fn not_found() -> Response {
    page!(NOT_FOUND, "No such link", "Check the address. Capital and small letters matter.")
}

pub(super) fn gone() -> Response {
    page!(GONE, "This link is gone", "It has expired, or its owner has turned it off.")
}

pub(super) fn unavailable() -> Response {
    let mut response = page!(
        SERVICE_UNAVAILABLE,
        "Try again in a moment",
        "This link cannot be looked up right now."
    );
    response.headers_mut().insert(header::RETRY_AFTER, RETRY_AFTER);
    response
}

pub(super) fn method_not_allowed() -> Response {
    let mut response =
        page!(METHOD_NOT_ALLOWED, "Method not allowed", "A short link takes GET or HEAD.");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

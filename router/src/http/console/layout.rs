//! What all console pages share: their headers, the menu, and the error and confirmation pages.

use askama::Template;
use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use terse_api::{Me, Role};

use super::{assets, show};
use crate::http::{pages, problem::Problem};

/// The content security policy: nothing inline or from elsewhere. QR codes are `data:` images.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// The notices that `?done=` selects. It holds a key, so that a link cannot inject text.
pub(super) const NOTICES: [(&str, &str); 19] = [
    ("saved", "Saved."),
    ("disable", "The link is disabled."),
    ("enable", "The link is enabled."),
    ("block", "The link is blocked."),
    ("unblock", "The link is no longer blocked."),
    ("delete", "The link is deleted."),
    ("undone", "The link is as it was."),
    (
        "newer",
        "The link has changed since that page was shown, so nothing was done. This is its history now.",
    ),
    ("erased", "The link is erased."),
    ("dismiss", "The report is dismissed."),
    ("revoked", "The key is revoked."),
    ("all-revoked", "The keys are revoked."),
    ("transferred", "The link has its new owner."),
    ("session-ended", "The session has ended."),
    ("sessions-ended", "The sessions have ended."),
    ("added", "Added."),
    ("removed", "Removed."),
    ("out", "You are signed out."),
    ("ended", "You are no longer signed in, so nothing was changed. Sign in, and try again."),
];

/// The values that the layout around every page needs.
pub(super) struct Layout {
    pub base: String,
    /// The first part of the path after `/-/`.
    pub section: String,
    pub me: Option<Me>,
    pub notice: Option<&'static str>,
}

#[derive(Template)]
#[template(path = "console/error.html")]
struct ErrorPage<'a> {
    layout: &'a Layout,
    title: &'a str,
    message: String,
    is_temporary: bool,
}

/// The page that confirms a grave action. Its form posts to its own URL.
#[derive(Template)]
#[template(path = "console/confirm.html")]
pub(super) struct Confirm<'a> {
    pub layout: &'a Layout,
    pub verb: &'a str,
    pub subject: &'a str,
    pub consequence: &'a str,
    /// The path of the cancel link, after the base path.
    pub back: &'a str,
}

impl Layout {
    pub fn assets(&self) -> &'static str {
        &assets::VERSION
    }

    pub fn is_admin(&self) -> bool {
        self.me.as_ref().is_some_and(|me| me.role == Role::Admin)
    }

    pub fn may_edit(&self) -> bool {
        self.me.as_ref().is_some_and(|me| me.role != Role::Viewer)
    }

    pub fn may_manage(&self) -> bool {
        self.me.as_ref().is_some_and(|me| matches!(me.role, Role::Admin | Role::Manager))
    }

    /// Whether the caller has any other owner to which it may give links.
    pub fn may_transfer(&self) -> bool {
        let teams = self.me.iter().flat_map(|me| &me.teams).filter(|it| it.role != Role::Viewer);
        self.is_admin() || (self.may_edit() && teams.count() > 1)
    }

    /// `path` follows the base path, and is already encoded.
    pub fn redirect(&self, path: &str) -> Response {
        redirect([&self.base, path].concat())
    }

    pub fn error_page(&self, problem: &Problem) -> Response {
        let status = problem.status();
        let title = match status {
            StatusCode::NOT_FOUND => "Nothing is here",
            StatusCode::GONE => "This link is gone",
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "This is not allowed",
            StatusCode::SERVICE_UNAVAILABLE => "The cluster cannot answer",
            StatusCode::TOO_MANY_REQUESTS => "Too many requests",
            _ => "That did not work",
        };
        let is_temporary = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let page = ErrorPage { layout: self, title, message: show::explain(problem), is_temporary };
        let is_wrong_method = status == StatusCode::METHOD_NOT_ALLOWED;
        let allow = is_wrong_method.then_some([(header::ALLOW, "GET, HEAD, POST")]);
        (allow, problem.mark(respond(render(&page)))).into_response()
    }
}

pub(super) fn redirect(location: String) -> Response {
    (StatusCode::SEE_OTHER, [(header::LOCATION, location)], respond(Body::empty())).into_response()
}

pub(super) fn render(page: &impl Template) -> String {
    page.render().expect("all that a page shows can be displayed")
}

pub(super) fn respond(html: impl Into<Body>) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, a browser would not name the origin of a form.
        (header::REFERRER_POLICY, "same-origin"),
    ];
    (headers, pages::respond(StatusCode::OK, "text/html; charset=utf-8", html)).into_response()
}

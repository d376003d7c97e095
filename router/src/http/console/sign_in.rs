//! The sign-in page, signing in with a key, switching owners, and signing out.

use std::time::Duration;

use askama::Template;
use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use terse_api::{MePatch, Session};

use super::{
    Answer,
    cookies::{Cookie, CookieWriter},
    form::Form,
    layout::{self, Layout},
    request::{ConsoleRequest, SignedInRequest},
    show,
};
use crate::{
    http::{body, problem::Problem},
    service::{Action, Audit, Credentials, ServiceError, is_session_token},
};

/// How long a browser stays signed in with a key.
const KEY_COOKIE_LIFETIME: Duration = Duration::from_hours(30 * 24);

/// Browsers keep no cookie over 4 KiB, so a longer key or path would be of no use.
const MAX_FORM_BYTES: usize = 2 << 10;

#[derive(Template)]
#[template(path = "console/sign_in.html")]
struct SignIn<'a> {
    layout: &'a Layout,
    form: &'a Form,
    /// A key in the URL's fragment is sent without a click, unless another site may have put it there.
    is_trusted: bool,
    has_provider: bool,
}

fn cookies<'a>(request: &'a ConsoleRequest<'_>) -> CookieWriter<'a> {
    // Only the browser knows whether a proxy in front of us speaks HTTPS.
    let is_https = request.header(header::ORIGIN).is_some_and(|it| it.starts_with("https:"));
    CookieWriter { settings: &request.worker.settings, is_https }
}

fn show(request: &ConsoleRequest<'_>, form: &Form) -> Response {
    let is_trusted = request.header("sec-fetch-site") == Some("none");
    let has_provider = request.worker.service.provider().is_some();
    let page = SignIn { layout: &request.layout(), form, is_trusted, has_provider };
    form.mark(layout::respond(layout::render(&page)))
}

pub(super) fn page(request: &ConsoleRequest<'_>) -> Response {
    let mut form = Form::default();
    form.add("next", request.query.get("next"));
    show(request, &form)
}

/// Shows the sign-in page with the reason why the browser is not let in.
pub(super) fn refused(request: &ConsoleRequest<'_>, problem: impl Into<Problem>) -> Response {
    let mut form = Form::default();
    form.refuse(problem);
    show(request, &form)
}

/// Redirects to the sign-in page, which leads back to the requested page afterwards.
pub(super) fn first(request: &ConsoleRequest<'_>, is_post: bool) -> Response {
    if is_post {
        let redirect = request.layout().redirect("/-/sign-in?done=ended");
        let audited = Problem::from(ServiceError::NoKey).mark(redirect);
        return (StatusCode::SEE_OTHER, audited).into_response();
    }
    let next = request.path.clone() + &request.query.encode(&[]);
    request.layout().redirect(&show::with("/-/sign-in", "next", &next))
}

pub(super) async fn submit(request: &ConsoleRequest<'_>, body: Body) -> Answer {
    let (bytes, _reservation) =
        body::read(body, MAX_FORM_BYTES, request.worker.memory.for_keyless_call()).await?;
    let mut form = Form::parse(&bytes);
    let key = form.get("key").trim().to_owned();
    if let Err(error) = request.authenticate(Action::SignIn, Credentials::Key(&key)).await {
        let unknown = "This key is not known. It may be cut short, or revoked.";
        match error {
            ServiceError::UnknownKey => form.refuse_as("key", unknown, error),
            other => form.refuse(other),
        }
        return Ok(show(request, &form));
    }
    let onward = request.layout().redirect(next(&form));
    Ok(cookies(request).set(Cookie::SIGNED_IN, &key, KEY_COOKIE_LIFETIME, onward))
}

/// Returns the console's page to which a sign-in leads.
pub(super) fn next(form: &Form) -> &str {
    let is_ours = |next: &&str| {
        next.starts_with("/-/")
            && next.len() <= MAX_FORM_BYTES
            && !has_dot_dot(next)
            && next.bytes().all(|it| it.is_ascii_graphic())
    };
    form.filled("next").filter(is_ours).unwrap_or("/-/")
}

pub(super) async fn switch(call: SignedInRequest<'_>) -> Answer {
    call.service.switch_owner(MePatch { owner: call.form.get("owner").to_owned() }).await?;
    Ok(call.go_to("/-/links"))
}

/// The cookie is deleted even if the cluster cannot end its session.
pub(super) async fn out(request: &ConsoleRequest<'_>) -> Response {
    let response = match end_session(request, request.audit()).await {
        Ok(()) => request.layout().redirect("/-/sign-in?done=out"),
        Err(error) => refused(request, error),
    };
    forget(request, response)
}

/// Ends the session in the request's cookie, if that holds one which has not ended.
pub(super) async fn end_session(
    request: &ConsoleRequest<'_>,
    audit: Audit,
) -> Result<(), ServiceError> {
    let Some(token) = request.key().ok().filter(|it| is_session_token(it)) else { return Ok(()) };
    let sender = request.sender(Credentials::Key(&token));
    match request.worker.service.authenticate(Action::EndSession, sender, audit).await {
        Err(ServiceError::Expired(_) | ServiceError::UnknownKey) => Ok(()),
        service => service?.end_session(Session::CURRENT).await,
    }
}

pub(super) fn forget(request: &ConsoleRequest<'_>, response: Response) -> Response {
    cookies(request).delete(Cookie::SIGNED_IN, response)
}

/// Whether a browser would take a part of its path for `..`, and so might reach a short link.
fn has_dot_dot(next: &str) -> bool {
    let path = next.split(['?', '#']).next().unwrap_or_default().to_lowercase().replace("%2e", ".");
    path.split(['/', '\\']).any(|part| part == "..")
}

//! The browser's way to the identity provider and back, for the console and for `terse login`.

use std::time::Duration;

use askama::Template;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use terse_api::FieldError;
use url::Url;

use super::{
    Answer,
    cookies::{Cookie, CookieWriter},
    form::Form,
    layout::{self, Layout},
    request::ConsoleRequest,
    show, sign_in,
};
use crate::{
    config::Port,
    oidc::Attempt,
    service::{Action, Credentials, SESSION_LIFETIME, ServiceError},
};

/// The time that a person has at the provider.
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(10);

const WRONG_STATE: ServiceError = ServiceError::Forbidden(
    "this sign-in was not begun in this browser, or too long ago; begin it again",
);

/// Where a sign-in leads once it has succeeded.
#[derive(Serialize, Deserialize)]
enum Purpose {
    Console {
        next: String,
    },
    /// The program listens on this loopback port, or else the person takes the code to it.
    Program {
        challenge: String,
        port: Option<u16>,
    },
}

#[derive(Template)]
#[template(path = "console/sign_in_code.html")]
struct CodePage<'a> {
    layout: &'a Layout,
    code: &'a str,
}

impl Purpose {
    fn of(query: &Form) -> Result<Self, FieldError> {
        let Some(challenge) = query.owned("challenge") else {
            return Ok(Self::Console { next: sign_in::next(query).to_owned() });
        };
        if challenge.len() != 64 || !challenge.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Err(FieldError::new("challenge", "must be a SHA-256 in hex"));
        }
        let port = query.filled("port").map(str::parse).transpose();
        Ok(Self::Program {
            challenge,
            port: port.map_err(|_| FieldError::new("port", "is not a port"))?,
        })
    }
}

pub(super) async fn start(request: &ConsoleRequest<'_>) -> Response {
    try_start(request).await.unwrap_or_else(|problem| sign_in::refused(request, problem))
}

async fn try_start(request: &ConsoleRequest<'_>) -> Answer {
    let service = request.authenticate(Action::BeginSignOn, Credentials::None).await?;
    let _reservation = request.worker.memory.for_keyless_call()?;
    let (purpose, callback) = (Purpose::of(&request.query)?, redirect_url(request)?);
    // The cookie must be set on the host to which the provider sends the browser back. A proxy may
    // hide that host from us, so the browser is sent there only once.
    let here = format!("{}://{}", callback.scheme(), request.host()).parse::<Url>().ok();
    if here.is_none_or(|here| here.origin() != callback.origin()) && !request.query.has("moved") {
        let start = callback.join(&format!("start{}", request.query.encode(&[("moved", "1")])));
        return Ok(layout::redirect(start.expect("it is a relative URL").into()));
    }
    let (url, attempt) = service.begin_sign_in(callback).await?;
    let onward = layout::redirect(url.into());
    Ok(cookies(request).set(Cookie::SIGNING_IN, &(attempt, purpose), ATTEMPT_LIFETIME, onward))
}

pub(super) async fn callback(request: &ConsoleRequest<'_>) -> Response {
    try_callback(request).await.unwrap_or_else(|problem| sign_in::refused(request, problem))
}

async fn try_callback(request: &ConsoleRequest<'_>) -> Answer {
    let service = request.authenticate(Action::SingleSignOn, Credentials::None).await?;
    let _reservation = request.worker.memory.for_keyless_call()?;
    let (query, settings) = (&request.query, &request.worker.settings);
    let begun = Cookie::SIGNING_IN.open::<(Attempt, Purpose)>(settings, &request.head.headers);
    let (attempt, purpose) =
        begun.filter(|(it, _)| query.is("state", &it.state)).ok_or(WRONG_STATE)?;
    let Some(code) = query.filled("code") else {
        let cause =
            query.filled("error_description").or(query.filled("error")).unwrap_or("no code");
        let detail = format!("the identity provider did not sign you in: {cause:.200}");
        return Err(ServiceError::Provider { is_outage: false, detail }.into());
    };
    let token =
        service.finish_sign_in(attempt, code, matches!(purpose, Purpose::Program { .. })).await?;
    let response = match purpose {
        Purpose::Console { next } => {
            // The new cookie replaces the only copy of the former session's token.
            _ = sign_in::end_session(request, Default::default()).await;
            cookies(request).set(
                Cookie::SIGNED_IN,
                &token,
                SESSION_LIFETIME,
                request.layout().redirect(&next),
            )
        }
        Purpose::Program { challenge, port } => {
            let code = &service.code_for(&token, &challenge.to_lowercase());
            match port {
                Some(port) => {
                    layout::redirect(show::with(&format!("http://127.0.0.1:{port}/"), "code", code))
                }
                None => {
                    layout::respond(layout::render(&CodePage { layout: &request.layout(), code }))
                }
            }
        }
    };
    Ok(cookies(request).delete(Cookie::SIGNING_IN, response))
}

fn cookies<'a>(request: &'a ConsoleRequest<'_>) -> CookieWriter<'a> {
    let is_https = redirect_url(request).is_ok_and(|url| url.scheme() == "https");
    CookieWriter { settings: &request.worker.settings, is_https }
}

/// A forged `Host` gains nothing, since the provider accepts only the URLs that it was given.
fn redirect_url(request: &ConsoleRequest<'_>) -> Result<Url, FieldError> {
    let settings = &request.worker.settings;
    if let Some(url) =
        request.worker.service.provider().and_then(|it| it.settings.redirect_url.clone())
    {
        return Ok(url);
    }
    let base = match &settings.base_url {
        Some(base) if settings.ports.of_api() == Port::Public => base.to_string(),
        _ => format!("{}://{}{}", settings.ports.api_scheme(), request.host(), settings.base_path),
    };
    let url = format!("{}/-/oidc/callback", base.trim_end_matches('/')).parse();
    url.map_err(|_| FieldError::new("Host", "is not a host"))
}

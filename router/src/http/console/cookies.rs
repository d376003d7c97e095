//! The console's cookies. Each holds a sealed value, which any router of the cluster can open.

use std::time::Duration;

use axum::response::{AppendHeaders, IntoResponse, Response};
use http::{HeaderMap, header};
use serde::{Serialize, de::DeserializeOwned};

use crate::{clock, config::Settings};

/// A kind of cookie, by its name.
#[derive(Clone, Copy)]
pub(super) struct Cookie(&'static str);

impl Cookie {
    /// Holds a browser's API key or session token, which the router then treats as the API would.
    /// The API does not accept the cookie itself, so one that is stolen expires.
    pub const SIGNED_IN: Self = Self("terse_ticket");

    /// Holds the secrets of a single sign-on while the browser is at the provider.
    pub const SIGNING_IN: Self = Self("terse_attempt");

    /// A request may have several cookies of one name, for different paths.
    pub fn open<T: DeserializeOwned>(self, settings: &Settings, headers: &HeaderMap) -> Option<T> {
        let lines = headers.get_all(header::COOKIE).into_iter();
        let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        pairs.find_map(|pair| {
            let text = str::from_utf8(pair).ok()?.trim().strip_prefix(self.0)?.strip_prefix('=')?;
            settings.sealer.open_text(self.0, text, clock::wall())
        })
    }
}

/// Sets cookies on the responses to one request.
pub(super) struct CookieWriter<'a> {
    pub settings: &'a Settings,
    pub is_https: bool,
}

impl CookieWriter<'_> {
    pub fn set(
        &self,
        cookie: Cookie,
        value: &impl Serialize,
        lifetime: Duration,
        response: Response,
    ) -> Response {
        let text = self.settings.sealer.seal_as_text(cookie.0, value, clock::wall() + lifetime);
        self.write(cookie, &text, lifetime, response)
    }

    pub fn delete(&self, cookie: Cookie, response: Response) -> Response {
        self.write(cookie, "", Duration::ZERO, response)
    }

    fn write(
        &self,
        Cookie(name): Cookie,
        text: &str,
        lifetime: Duration,
        response: Response,
    ) -> Response {
        let path = Some(&*self.settings.base_path).filter(|it| !it.is_empty()).unwrap_or("/");
        let (seconds, secure) = (lifetime.as_secs(), if self.is_https { "; Secure" } else { "" });
        let line = format!(
            "{name}={text}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"
        );
        (AppendHeaders([(header::SET_COOKIE, line)]), response).into_response()
    }
}

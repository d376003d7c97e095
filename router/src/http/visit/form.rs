//! What the forms of the pages send.

use std::time::Duration;

use axum::response::Response;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use crate::http::pages::Pages;

/// Room for the longest report or password in any script, percent-encoded.
const MAX_BYTES: usize = 8 << 10;

/// A form fits in a few packets.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Form {
    pub password: Option<String>,
    /// Of a report.
    pub reason: Option<String>,
    /// Somebody pressed the button on the page of a limited link.
    open: bool,
}

impl Form {
    pub fn asks_to_open(&self) -> bool {
        self.open || self.password.is_some()
    }
}

/// The error is the page to answer with.
pub(super) async fn read(body: Incoming, pages: &Pages) -> Result<Form, Box<Response>> {
    let refuse = |status, message| Box::new(pages.refuse(status, message));
    let too_large = || refuse(StatusCode::PAYLOAD_TOO_LARGE, "The form is larger than 8 KiB.");
    if body.size_hint().lower() > MAX_BYTES as u64 {
        return Err(too_large());
    }
    let bytes = match timeout(PATIENCE, Limited::new(body, MAX_BYTES).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(_)) => return Err(refuse(StatusCode::BAD_REQUEST, "The form was cut short.")),
        Err(_) => {
            return Err(refuse(StatusCode::REQUEST_TIMEOUT, "The form took too long to arrive."));
        }
    };
    let mut form = Form::default();
    for (name, value) in form_urlencoded::parse(&bytes) {
        match &*name {
            "password" => form.password = Some(value.into_owned()),
            "reason" => form.reason = Some(value.into_owned()),
            "open" => form.open = true,
            _ => {}
        }
    }
    Ok(form)
}

//! Errors as RFC 9457 describes them.

use std::sync::LazyLock;

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use terse_model::api::{self, FieldError};

use super::room::NoRoom;
use crate::{
    cluster::{Cause, Unavailable},
    http::pages::{NO_STORE, RETRY_AFTER},
    links::LinkError,
    stats::Shed,
};

pub(super) struct Problem {
    status: StatusCode,
    detail: String,
    shed: Option<Shed>,
}

/// Goes with a 5xx answer as far as its [`Meter`](super::Meter).
#[derive(Clone)]
pub(super) struct Failure {
    pub cause: String,
    pub shed: Option<Shed>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), shed: None }
    }

    /// The answer to [`NoRoom`], made once.
    pub fn no_room() -> Response {
        static MADE: LazyLock<(Option<Failure>, Vec<u8>)> = LazyLock::new(|| {
            let problem = Problem::from(NoRoom);
            (problem.failure(), problem.into_json())
        });
        respond(StatusCode::SERVICE_UNAVAILABLE, MADE.0.clone(), MADE.1.as_slice().into())
    }

    fn failure(&self) -> Option<Failure> {
        let failure = || Failure { cause: self.detail.clone(), shed: self.shed };
        self.status.is_server_error().then(failure)
    }

    fn into_json(self) -> Vec<u8> {
        serde_json::to_vec(&api::Problem::from(self)).expect("a problem is JSON")
    }
}

impl From<FieldError> for Problem {
    fn from(error: FieldError) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, error.to_string())
    }
}

impl From<NoRoom> for Problem {
    fn from(NoRoom: NoRoom) -> Self {
        Self { shed: Some(Shed::Memory), ..Cause::Overloaded.into() }
    }
}

impl From<Cause> for Problem {
    fn from(cause: Cause) -> Self {
        LinkError::from(cause).into()
    }
}

impl From<LinkError> for Problem {
    fn from(error: LinkError) -> Self {
        let conflict = |field, cause: &str| {
            Self::new(StatusCode::CONFLICT, FieldError::new(field, cause).to_string())
        };
        match error {
            LinkError::Field(error) => error.into(),
            LinkError::Forbidden(cause) => Self::new(StatusCode::FORBIDDEN, cause),
            LinkError::KeyReused => {
                FieldError::new("Idempotency-Key", "was used for another request").into()
            }
            LinkError::Amend(error) => Self::new(StatusCode::CONFLICT, error.to_string()),
            LinkError::TooManyRules(error) => Self::new(StatusCode::CONFLICT, error.to_string()),
            LinkError::NotFound => Self::new(StatusCode::NOT_FOUND, "no link has this code"),
            LinkError::Deleted => Self::new(StatusCode::GONE, "the link was deleted"),
            LinkError::AliasTaken => conflict("alias", "is taken"),
            LinkError::LengthUsedUp(length) => {
                conflict("length", &format!("has no codes left at {length}; ask for a longer one"))
            }
            LinkError::Outdated => Self::new(
                StatusCode::PRECONDITION_FAILED,
                "`If-Match` does not name the link's current ETag",
            ),
            LinkError::Unavailable(Unavailable { cause, may_have_applied }) => {
                let effect = if may_have_applied {
                    "the change may or may not take effect"
                } else {
                    "nothing was changed"
                };
                Self {
                    status: StatusCode::SERVICE_UNAVAILABLE,
                    detail: format!("{cause}; {effect}"),
                    shed: (cause == Cause::Overloaded).then_some(Shed::Busy),
                }
            }
        }
    }
}

impl From<Problem> for api::Problem {
    fn from(Problem { status, detail, .. }: Problem) -> Self {
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        Self { r#type: "about:blank".to_owned(), title, status: status.as_u16(), detail }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        respond(self.status, self.failure(), self.into_json().into())
    }
}

fn respond(status: StatusCode, failure: Option<Failure>, json: Body) -> Response {
    let mut response = Response::new(json);
    *response.status_mut() = status;
    if let Some(failure) = failure {
        response.extensions_mut().insert(failure);
    }
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    headers.insert(header::CACHE_CONTROL, NO_STORE);
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    } else if status == StatusCode::SERVICE_UNAVAILABLE {
        headers.insert(header::RETRY_AFTER, RETRY_AFTER);
    }
    response
}

//! Errors as RFC 9457 describes them.

use std::sync::LazyLock;

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use terse_model::api::{self, FieldError};

use crate::{
    cluster::{Cause, Unavailable},
    http::pages::{NO_STORE, RETRY_AFTER},
    links::LinkError,
};

pub(super) struct Problem {
    status: StatusCode,
    detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into() }
    }

    /// The answer to [`Cause::Overloaded`], made once.
    pub fn overloaded() -> Response {
        static JSON: LazyLock<Vec<u8>> =
            LazyLock::new(|| Problem::from(Cause::Overloaded).into_json());
        respond(StatusCode::SERVICE_UNAVAILABLE, JSON.as_slice().into())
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
                Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; {effect}"))
            }
        }
    }
}

impl From<Problem> for api::Problem {
    fn from(Problem { status, detail }: Problem) -> Self {
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        Self { r#type: "about:blank".to_owned(), title, status: status.as_u16(), detail }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        respond(self.status, self.into_json().into())
    }
}

fn respond(status: StatusCode, json: Body) -> Response {
    let mut response = Response::new(json);
    *response.status_mut() = status;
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

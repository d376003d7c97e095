//! The errors of operations on links and of the service layer above them.

use http::StatusCode;
use terse_api::FieldError;
use terse_model::RegistryError;

use crate::{
    cluster::{Unavailable, UnavailableReason},
    request::RetryAfter,
};

/// Why a request failed. Its message is meant for the caller.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ServiceError {
    #[error("send an API key, as `Authorization: Bearer KEY`")]
    NoKey,
    #[error("the API key is not known")]
    UnknownKey,
    /// A key or a session that was valid is no longer.
    #[error("{0}")]
    Expired(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
    #[error(
        "this would take the owner that gets the link past its quota of {0}; delete some of its links, or have max_links raised"
    )]
    OverQuota(u64),
    /// The identity provider has refused a person, or with `is_outage` has given no verdict.
    #[error("{detail}")]
    Provider { detail: String, is_outage: bool },
    #[error("over a rate limit; try again in {} s", .0.seconds())]
    RateLimited(RetryAfter),
    #[error("{0}")]
    Field(#[from] FieldError),
    /// The request is valid, but conflicts with something that exists.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    NotFound(&'static str),
    #[error("the link was deleted")]
    Deleted,
    /// Something other than a link that exists no longer, or a link that cannot come back.
    #[error("{0}")]
    Gone(&'static str),
    #[error("`If-Match` does not name the link's current ETag")]
    Outdated,
    #[error("{}; {}", .0.cause, effect(.0))]
    Unavailable(Unavailable),
}

fn effect(failure: &Unavailable) -> &'static str {
    if failure.may_have_applied {
        "the change may or may not take effect"
    } else {
        "nothing was changed"
    }
}

impl ServiceError {
    /// No such link exists, or it belongs to another owner and is hidden from the caller.
    pub const NO_LINK: Self = Self::NotFound("no link has this code");

    pub fn conflict(message: impl ToString) -> Self {
        Self::Conflict(message.to_string())
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::NoKey | Self::UnknownKey | Self::Expired(_) => StatusCode::UNAUTHORIZED,
            Self::Provider { is_outage: true, .. } => StatusCode::SERVICE_UNAVAILABLE,
            Self::Forbidden(_) | Self::OverQuota(_) | Self::Provider { .. } => {
                StatusCode::FORBIDDEN
            }
            Self::RateLimited(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Field(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Deleted | Self::Gone(_) => StatusCode::GONE,
            Self::Outdated => StatusCode::PRECONDITION_FAILED,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// Marks a failure as one before which other writes may have taken effect.
    pub fn after_a_change(mut self) -> Self {
        if let Self::Unavailable(unavailable) = &mut self {
            unavailable.may_have_applied = true;
        }
        self
    }
}

impl From<Unavailable> for ServiceError {
    fn from(unavailable: Unavailable) -> Self {
        Self::Unavailable(unavailable)
    }
}

impl From<RegistryError> for ServiceError {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::NoSuchKey => Self::NotFound("no key has this ID"),
            other => Self::conflict(other),
        }
    }
}

impl From<RetryAfter> for ServiceError {
    fn from(wait: RetryAfter) -> Self {
        Self::RateLimited(wait)
    }
}

impl From<UnavailableReason> for ServiceError {
    fn from(cause: UnavailableReason) -> Self {
        Self::Unavailable(cause.into())
    }
}

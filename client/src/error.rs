//! How a call fails, and what that says about its effect.

use terse_model::BaseUrlError;

use crate::Problem;

/// The failure beneath ours. Boxed, so that the HTTP library is no part of this crate's API.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the router's address is not valid: {0}")]
    BaseUrl(BaseUrlError),
    #[error("an API key is one or more visible ASCII characters")]
    Key,
    #[error("the certificates to trust must be one or more, in PEM form")]
    Authorities,
    /// The request never left, so nothing changed.
    #[error("the request was not sent")]
    NotSent(#[source] Cause),
    /// The router refused the request (4xx), so nothing changed.
    #[error("{0}")]
    Refused(Problem),
    /// The router could not finish (5xx). A change may still take effect.
    #[error("{0}")]
    Unavailable(Problem),
    /// The connection broke or the time ran out. A change may still take effect.
    #[error("no answer came")]
    NoAnswer(#[source] Cause),
    /// The answer is not one that the API gives; it may be a proxy's.
    #[error("the answer (status {status}) is not from Terse's API")]
    #[non_exhaustive]
    BadAnswer { status: u16, source: Cause },
}

impl Error {
    /// Whether the change that was asked for may have been made, or may be yet.
    pub fn outcome_unknown(&self) -> bool {
        match self {
            Error::BaseUrl(_)
            | Error::Key
            | Error::Authorities
            | Error::NotSent(_)
            | Error::Refused(_) => false,
            Error::Unavailable(_) | Error::NoAnswer(_) | Error::BadAnswer { .. } => true,
        }
    }

    /// The router's own account of the failure, if it gave one.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Error::Refused(problem) | Error::Unavailable(problem) => Some(problem),
            _ => None,
        }
    }

    /// The HTTP status, if an answer came.
    pub fn status(&self) -> Option<u16> {
        match self {
            Error::BadAnswer { status, .. } => Some(*status),
            other => other.problem().map(|problem| problem.status),
        }
    }

    pub(crate) fn transport(error: reqwest::Error) -> Error {
        // Only a failure before there was a connection proves that nothing was sent.
        if error.is_connect() || error.is_builder() {
            Error::NotSent(error.into())
        } else {
            Error::NoAnswer(error.into())
        }
    }

    pub(crate) fn bad_answer(status: reqwest::StatusCode, cause: impl Into<Cause>) -> Error {
        Error::BadAnswer { status: status.as_u16(), source: cause.into() }
    }
}

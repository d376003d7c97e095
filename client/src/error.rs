//! How a call fails, and what that says about its effect.

use std::error::Error as _;
use std::io;
use std::time::Duration;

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
    #[error("a user agent cannot hold control characters")]
    UserAgent,
    /// The request never left, so nothing changed.
    #[error("the request was not sent")]
    NotSent(#[source] Cause),
    /// The router refused the request (4xx), so nothing changed.
    #[error("{0}")]
    Refused(Problem),
    /// A rate limit turned the request away (429), so nothing changed.
    #[error("{problem}")]
    #[non_exhaustive]
    RateLimited { problem: Problem, retry_after: Option<Duration> },
    /// The router could not finish (5xx). Unless it says otherwise, a change may still take effect.
    #[error("{0}")]
    Unavailable(Problem),
    /// The connection broke or the time ran out. A change may still take effect.
    #[error("no answer came")]
    NoAnswer(#[source] Cause),
    /// The answer is not one that the API gives; it may be a proxy's.
    #[error("the answer (status {status}) is not from Terse's API")]
    #[non_exhaustive]
    BadAnswer { status: u16, source: Cause },
    /// The last attempt failed as given, and changed nothing. An earlier one may take effect.
    #[error(transparent)]
    AfterUnknown(Box<Error>),
}

impl Error {
    /// Whether the change that was asked for may have been made, or may be yet.
    pub fn outcome_unknown(&self) -> bool {
        match self {
            Error::BaseUrl(_)
            | Error::Key
            | Error::Authorities
            | Error::UserAgent
            | Error::NotSent(_)
            | Error::Refused(_)
            | Error::RateLimited { .. } => false,
            Error::Unavailable(problem) => problem.outcome_unknown(),
            Error::NoAnswer(_) | Error::BadAnswer { .. } | Error::AfterUnknown(_) => true,
        }
    }

    /// The router's own account of the failure, if it gave one.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Error::Refused(problem)
            | Error::Unavailable(problem)
            | Error::RateLimited { problem, .. } => Some(problem),
            Error::AfterUnknown(last) => last.problem(),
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

    pub(crate) fn of(problem: Problem, retry_after: Option<Duration>) -> Error {
        match problem.status {
            429 => Error::RateLimited { problem, retry_after },
            ..500 => Error::Refused(problem),
            _ => Error::Unavailable(problem),
        }
    }

    /// Whether the same request may soon fare better.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            // A bad certificate or an unknown name stays so.
            Error::NotSent(_) => {
                std::iter::successors(self.source(), |cause| (*cause).source()).any(is_outage)
            }
            Error::NoAnswer(_) => true,
            _ => matches!(self.status(), Some(408 | 429 | 502..=504)),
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

fn is_outage(cause: &(dyn std::error::Error + 'static)) -> bool {
    use io::ErrorKind::*;
    let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
    cause.downcast_ref().is_some_and(reqwest::Error::is_timeout)
        || matches!(
            kind,
            Some(ConnectionRefused | ConnectionReset | HostUnreachable | NetworkUnreachable)
        )
}

//! What can be done to links, whatever the caller's protocol.

mod change;
mod create;
mod write;

use std::time::Duration;

use terse_model::{
    Body, Code, Destination, DestinationRules, Key, Length, Link, OwnerId, Record, Version,
    WallTime, api::FieldError,
};
use write::Written;

use crate::{
    clock,
    cluster::{Cause, Unavailable},
    worker::Session,
};

/// For one operation with all its retries: an election and the new leader's wait for leases, twice.
const PATIENCE: Duration = Duration::from_secs(7);

/// Who asks, and what they may link to.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub owner: OwnerId,
    pub rules: DestinationRules<'a>,
}

/// A link as it is stored.
#[derive(Clone)]
pub(crate) struct Stored {
    pub code: Code,
    pub version: Version,
    pub link: Link,
}

#[derive(Debug)]
pub(crate) enum LinkError {
    Field(FieldError),
    NotFound,
    Deleted,
    AliasTaken,
    /// The link is not at a version that the caller named.
    Outdated,
    LengthUsedUp(Length),
    Unavailable(Unavailable),
}

impl From<FieldError> for LinkError {
    fn from(error: FieldError) -> Self {
        Self::Field(error)
    }
}

impl From<Unavailable> for LinkError {
    fn from(unavailable: Unavailable) -> Self {
        Self::Unavailable(unavailable)
    }
}

impl From<Cause> for LinkError {
    fn from(cause: Cause) -> Self {
        Self::Unavailable(cause.into())
    }
}

impl Caller<'_> {
    fn destination(&self, url: &str) -> Result<Destination, FieldError> {
        Destination::parse(url, &self.rules).map_err(|error| FieldError::new("url", error))
    }
}

fn after(now: WallTime, span: Duration) -> WallTime {
    WallTime(now.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)))
}

fn stored(key: &Key, record: Option<Record>) -> Result<Stored, LinkError> {
    match record.ok_or(LinkError::NotFound)? {
        Record { body: Body::Link(link), version, .. } => {
            Ok(Stored { code: key.code.clone(), version, link })
        }
        Record { body: Body::Tombstone { .. }, .. } => Err(LinkError::Deleted),
    }
}

impl Session {
    pub async fn get(&self, code: Code) -> Result<Stored, LinkError> {
        let key = Key::on_default_domain(code);
        stored(&key, self.read(&key, clock::now() + PATIENCE).await?)
    }
}

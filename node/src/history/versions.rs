//! Reads links' past versions.

use std::ops::ControlFlow;

use terse_model::{Key, Version};
use terse_protocol::{MAX_PAST_VERSIONS, PastVersion, Record, VersionId, clicks::Incarnation};
use terse_raft::{Error, StateRead};
use terse_wire::codec;

use crate::storage::{history_keys, keys};

/// Returns the past versions up to `last` of the link whose version is `current`, oldest first.
pub(crate) fn through(
    state: &impl StateRead,
    key: &Key,
    current: Version,
    last: Version,
) -> Result<Vec<PastVersion>, Error> {
    // This is one more than are kept, which is the one that a write is about to remove. Starting
    // there spares a link that is often edited a scan over all its deleted keys.
    let first = Version(current.0.saturating_sub(MAX_PAST_VERSIONS + 1));
    let mut versions = Vec::new();
    if first <= last {
        let span = history_keys::past(key, first)..history_keys::past(key, last.next());
        state.scan(span, |_, value| {
            versions.push(codec::decode(value)?);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(versions)
}

/// Returns the records that `current` has replaced and that are still kept, oldest first.
pub(crate) fn before(
    state: &impl StateRead,
    key: &Key,
    current: &Record,
) -> Result<Vec<Record>, Error> {
    let versions = through(state, key, current.version, current.version)?;
    Ok(versions.into_iter().map(|past| past.record).collect())
}

/// Returns each of these versions, whether it is current or past.
pub(crate) fn find(
    state: &impl StateRead,
    wanted: &[VersionId],
) -> Result<Vec<Option<Record>>, Error> {
    let stored_keys =
        Vec::from_iter(wanted.iter().map(|id| keys::link(id.key.position(), &id.key)));
    let find = |(id, current): (&VersionId, Option<Record>)| match current {
        Some(current) if current.version > id.version => {
            let past = state.get::<PastVersion>(&history_keys::past(&id.key, id.version))?;
            Ok(past.map(|past| past.record))
        }
        current => Ok(current.filter(|current| current.version == id.version)),
    };
    wanted.iter().zip(state.get_many(&stored_keys)?).map(find).collect()
}

/// Whether `current` or one of its past versions is a link of this incarnation, whose clicks must
/// therefore be kept.
pub(crate) fn has_incarnation(
    state: &impl StateRead,
    key: &Key,
    current: &Record,
    incarnation: Incarnation,
) -> Result<bool, Error> {
    let is_it = |record: &Record| Incarnation::of_link(record) == Some(incarnation);
    Ok(is_it(current) || before(state, key, current)?.iter().any(is_it))
}

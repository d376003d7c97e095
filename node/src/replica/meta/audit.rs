//! Stores and reads the entries that [`terse_protocol::audit`] describes. They are numbered from 0,
//! and their keys sort the newest first. Everything here blocks.

use std::ops::ControlFlow;

use terse_protocol::audit::{AuditEntry, MAX_AUDIT_ENTRIES};
use terse_raft::{Batch, Error, State};
use terse_wire::codec;

use crate::storage::keys::AUDIT;

/// The size of one page, give or take an entry.
const PAGE_BYTES: usize = 128 << 10;

fn key(number: u64) -> Vec<u8> {
    [AUDIT, &(!number).to_be_bytes()].concat()
}

/// Appends an entry to the `count` that there have been, and removes the one that is now too old.
pub(super) fn append(batch: &mut Batch<'_>, count: &mut u64, entry: &AuditEntry) {
    batch.put(key(*count), entry);
    if let Some(old) = count.checked_sub(MAX_AUDIT_ENTRIES) {
        batch.delete(key(old));
    }
    *count += 1;
}

/// Returns the newest entries whose numbers are below `before`.
pub(super) fn read(state: &State, before: u64) -> Result<Vec<(u64, AuditEntry)>, Error> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    let (start, end) = ([key(before), vec![0]].concat(), [key(0), vec![0]].concat());
    state.scan(start..end, |key, value| {
        let number = key.last_chunk().ok_or(Error::Damaged("an audit entry's key is short"))?;
        entries.push((!u64::from_be_bytes(*number), codec::decode(value)?));
        bytes += value.len();
        Ok(if bytes < PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(entries)
}

//! Auxiliary records, which ranges store besides links: claims, abuse reports, pending scans,
//! sessions, the last use of keys, and the state of webhooks.
//!
//! A range does not interpret an auxiliary record. It replaces one by compare-and-swap, lists those
//! of a kind, and deletes each when it expires.

use serde::{Deserialize, Serialize};
use terse_format::Variant;

use crate::{AuxId, Deliveries, Record, Session, Verb};
use terse_model::{Key, Link, Origin, Position, RequestId, Version, WallTime};

/// An auxiliary record is a small stored value that is not a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuxRecord {
    /// The ID of the request that wrote it. A compare-and-swap checks this against `expected`.
    pub written_by: RequestId,
    /// The record is deleted some time after this.
    pub until: Option<WallTime>,
    pub body: AuxBody,
}

/// An `AuxBody` is the content of an auxiliary record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AuxBody {
    Claim(Claim),
    Report(Report),
    /// The link's destinations are waiting for the scanner. A router has reserved the job until
    /// `due`.
    Scan {
        key: Key,
        due: WallTime,
    },
    #[serde(with = "Variant::<2>")]
    BatchClaim(BatchClaim),
    #[serde(with = "Variant::<2>")]
    Deliveries(Deliveries),
    /// The router that wrote it sends the webhooks' changes, and keeps rewriting it while it does.
    #[serde(with = "Variant::<2>")]
    Dispatcher(()),
    #[serde(with = "Variant::<2>")]
    Session(Box<Session>),
    /// An API key was last used at about this time.
    #[serde(with = "Variant::<2>")]
    KeyUse(WallTime),
}

impl AuxRecord {
    pub fn approximate_bytes(&self) -> usize {
        const OVERHEAD: usize = 96;
        match &self.body {
            AuxBody::Report(report) => {
                OVERHEAD + report.reasons.iter().map(String::len).sum::<usize>()
            }
            AuxBody::BatchClaim(claim) => OVERHEAD + claim.items.len() * BatchItem::MAX_BYTES,
            AuxBody::Session(session) => OVERHEAD + session.approximate_bytes(),
            _ => OVERHEAD,
        }
    }
}

/// A claim makes a create idempotent. It records which link a request will create, before the link
/// is written, so that every retry creates the same one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// A hash of the request, so that an idempotency key cannot be reused for a different request.
    /// It is all zeros in a claim for `reuse` or for an imported row.
    pub fingerprint: [u8; 16],
    /// The write to make. It is `None` in the claim for a whole batch in format 1, where each item
    /// has a claim of its own.
    pub intent: Option<WriteIntent>,
}

/// A batch claim makes a batch of creates idempotent. It holds the write intents of all items in
/// one record, and is never replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchClaim {
    /// A hash of the batch, so that an idempotency key cannot be reused for a different request.
    pub fingerprint: [u8; 16],
    pub created_at: WallTime,
    /// The request ID of the first item's write. Those of the other items count up from it.
    pub first_request: RequestId,
    pub items: Vec<BatchItem>,
}

/// A `BatchItem` says which key one item of a batch is written to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BatchItem {
    /// The item has a [`Claim`] of its own.
    Separate,
    Generated(Key),
    /// The request has the alias, so its position is enough, and keeps the claim small.
    Alias(Position),
}

impl BatchItem {
    /// The encoded size of the longest generated code, on the domain with the largest ID.
    const MAX_BYTES: usize = 17;
}

/// A write intent describes one exact write. Any router that handles the same API call may repeat
/// it safely.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteIntent {
    pub key: Key,
    pub origin: Origin,
    /// Identifies the write, not the API call. Every repeat carries it.
    pub request: RequestId,
    pub created_at: WallTime,
    /// The version of the deleted alias's tombstone that it replaces, or `None` if it expects the
    /// key to have no record.
    pub tombstone: Option<Version>,
}

impl WriteIntent {
    /// Returns an intent that the range treats as a retry of the write that created `link`.
    pub fn of_record(key: Key, record: &Record, link: &Link) -> Self {
        Self {
            key,
            origin: record.origin,
            request: record.revived_by.unwrap_or(record.created_by),
            created_at: link.created_at,
            tombstone: record.revived_by.map(|_| Version(record.version.0 - 1)),
        }
    }

    /// Returns the version that it writes.
    pub fn version(&self) -> Version {
        self.tombstone.map_or(Version::FIRST, Version::next)
    }

    /// Returns whether this intent created the record's link, even if that was since edited or
    /// deleted.
    pub fn has_made(&self, record: &Record) -> bool {
        record.revived_by.unwrap_or(record.created_by) == self.request
    }

    /// Returns whether the write may have been made although `record` does not name it. A record
    /// names only its last revival, and it takes an undo, or a delete and a revival, to replace
    /// that.
    pub fn may_be_forgotten_by(&self, record: &Record) -> bool {
        let writes = if record.attribution().verb == Verb::Undo { 1 } else { 2 };
        self.tombstone.is_some() && record.version.0 >= self.version().0 + writes
    }

    /// Returns whether the write has not been made yet and can still succeed.
    pub fn is_pending(&self, found: Option<&Record>) -> bool {
        found.map(|record| record.version) == self.tombstone
    }
}

/// A report combines all open abuse complaints about one link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub key: Key,
    pub count: u64,
    pub first_at: WallTime,
    pub last_at: WallTime,
    /// The latest few distinct reasons, oldest first.
    pub reasons: Vec<String>,
}

impl Report {
    pub const MAX_REASONS: usize = 5;
    pub const MAX_REASON_CHARS: usize = 500;

    pub fn new(key: Key, now: WallTime) -> Self {
        Self { key, count: 0, first_at: now, last_at: now, reasons: Vec::new() }
    }

    pub fn add(&mut self, reason: &str, now: WallTime) {
        (self.count, self.last_at) = (self.count + 1, self.last_at.max(now));
        let reason: String = reason.trim().chars().take(Self::MAX_REASON_CHARS).collect();
        self.reasons.retain(|earlier| *earlier != reason);
        self.reasons.extend((!reason.is_empty()).then_some(reason));
        self.reasons.drain(..self.reasons.len().saturating_sub(Self::MAX_REASONS));
    }
}

/// A compare-and-swap replaces an auxiliary record if it is unchanged. In `expected`, `None` means
/// that the record must be absent. In `aux_record`, `None` deletes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompareAndSwap {
    pub id: AuxId,
    /// The request that wrote the record to replace.
    pub expected: Option<RequestId>,
    pub aux_record: Option<AuxRecord>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use terse_model::Code;

    #[test]
    fn a_flood_of_reports_keeps_one_size() {
        let key = Key::on_default_domain(Code::parse("abc").unwrap());
        let mut report = Report::new(key, WallTime(1));
        for reason in ["1", "2", "3", "4", "5", "6", " ", "4", &"é".repeat(9999)] {
            report.add(reason, WallTime(2));
        }
        assert_eq!((report.count, report.last_at), (9, WallTime(2)));
        assert_eq!(report.reasons, ["3", "5", "6", "4", &"é".repeat(500)]);
    }
}

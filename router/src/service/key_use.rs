//! Records when each API key was last used.
//!
//! The time is an auxiliary record in a range and not a part of the registry, so that a million busy
//! keys change nothing that every router must follow. No call waits for its write.

use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use terse_model::{KeyId, WallTime};
use terse_protocol::{AuxBody, AuxId, AuxRecord};
use tokio::sync::Notify;

use crate::{cluster::UnavailableReason, links::Links};

/// A router records a key's use at most this often.
const RECORD_EVERY: Duration = Duration::from_secs(300);

/// The keys whose last record a router remembers. Forgetting one only costs a write.
const REMEMBERED_KEYS: usize = 1_000_000;

/// The uses that may wait to be written. Any more are recorded at the key's next call.
const MAX_PENDING: usize = 1024;

/// The uses that one router has recorded, and has yet to.
pub(crate) struct KeyUses {
    recorded: Cache<KeyId, WallTime>,
    pending: Mutex<Vec<(KeyId, WallTime)>>,
    added: Notify,
}

impl Default for KeyUses {
    fn default() -> Self {
        Self {
            recorded: Cache::new(REMEMBERED_KEYS),
            pending: Mutex::default(),
            added: Notify::new(),
        }
    }
}

impl KeyUses {
    pub(super) fn add(&self, key: KeyId, now: WallTime) {
        if self.recorded.peek(&key).is_some_and(|at| (at..at + RECORD_EVERY).contains(&now)) {
            return;
        }
        let mut pending = self.pending.lock();
        if pending.len() < MAX_PENDING {
            pending.push((key, now));
            self.recorded.insert(key, now);
            self.added.notify_one();
        }
    }

    /// Writes pending uses through one worker's `links`. It never returns.
    pub(super) async fn write(&self, links: &Links) {
        loop {
            self.added.notified().await;
            let pending = std::mem::take(&mut *self.pending.lock());
            join_all(pending.into_iter().map(|(key, at)| record(links, key, at))).await;
        }
    }
}

fn time_of(record: &AuxRecord) -> Option<WallTime> {
    match record.body {
        AuxBody::KeyUse(at) => Some(at),
        _ => None,
    }
}

/// The first swap expects no record, and returns the one that the second then replaces. If that
/// fails too, another router has just recorded a use.
async fn record(links: &Links, key: KeyId, at: WallTime) -> Option<()> {
    let (id, written_by) = (AuxId::of_key_use(key), links.client.next_request());
    let new = AuxRecord { written_by, until: None, body: AuxBody::KeyUse(at) };
    let found = links.swap(id, None, Some(new.clone())).await.ok()??;
    if time_of(&found) < Some(at) {
        links.swap(id, Some(found.written_by), Some(new)).await.ok()?;
    }
    Some(())
}

pub(super) async fn last_uses(
    links: &Links,
    keys: Vec<KeyId>,
) -> Result<Vec<Option<WallTime>>, UnavailableReason> {
    let records = links
        .client
        .read_aux_records(&Vec::from_iter(keys.into_iter().map(AuxId::of_key_use)))
        .await?;
    Ok(records.iter().map(|record| time_of(record.as_ref()?)).collect())
}

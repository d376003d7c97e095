//! Keeps a log from being purged under a replica that is catching up.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Whether some replica is being brought up to date by snapshot, and so needs the log kept.
#[derive(Default)]
pub(crate) struct CatchUp(Mutex<(Vec<Weak<()>>, Option<Instant>)>);

impl CatchUp {
    /// After a snapshot, its receiver has this long to fetch the entries that followed it.
    const GRACE: Duration = Duration::from_secs(10);

    /// Counts as under way until the result is dropped.
    pub fn begin(&self) -> Arc<()> {
        let transfer = Arc::new(());
        self.0.lock().0.push(Arc::downgrade(&transfer));
        transfer
    }

    pub fn is_under_way(&self, now: Instant) -> bool {
        let (transfers, last_seen) = &mut *self.0.lock();
        if !transfers.is_empty() {
            *last_seen = Some(now);
        }
        transfers.retain(|transfer| transfer.strong_count() > 0);
        last_seen.is_some_and(|seen| now < seen + Self::GRACE)
    }
}

//! This router's estimate of how many links each owner with a quota has: the nodes' last count,
//! plus the links that it has made since or is making now.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use terse_model::{MonotonicTime, OwnerId};

/// The estimates of all owners whose quota has been checked here.
#[derive(Default)]
pub(crate) struct LinkUsage(Mutex<HashMap<OwnerId, Arc<Usage>>>);

impl LinkUsage {
    pub fn of(&self, owner: OwnerId) -> Arc<Usage> {
        self.0.lock().entry(owner).or_default().clone()
    }
}

/// The estimate for one owner.
#[derive(Default)]
pub(crate) struct Usage {
    state: Mutex<State>,
    /// It is held while the nodes are asked, so that all waiting requests share one count.
    pub counting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    counted: Option<u64>,
    /// When the last count began, whether or not it succeeded.
    asked_at: MonotonicTime,
    made: u64,
    in_flight: u64,
}

impl Usage {
    pub fn asked_at(&self) -> MonotonicTime {
        self.state.lock().asked_at
    }

    pub fn is_counted(&self) -> bool {
        self.state.lock().counted.is_some()
    }

    /// Replaces the last count with the result of `count`, which must begin after `now`.
    pub async fn recount(&self, now: MonotonicTime, count: impl Future<Output = Option<u64>>) {
        let made_before = self.state.lock().made;
        let counted = count.await;
        let mut state = self.state.lock();
        state.asked_at = now;
        if counted.is_some() {
            (state.counted, state.made) = (counted, state.made - made_before);
        }
    }

    /// Reserves one link, unless that would make more than `max_links` or there is no count.
    pub fn reserve(self: &Arc<Self>, max_links: u64) -> Option<LinkPermit> {
        let mut state = self.state.lock();
        (state.counted? + state.made + state.in_flight < max_links).then(|| {
            state.in_flight += 1;
            LinkPermit { usage: self.clone(), may_be_made: true }
        })
    }
}

/// The permission to make one link. When it is dropped, the link counts as made.
pub(crate) struct LinkPermit {
    usage: Arc<Usage>,
    may_be_made: bool,
}

impl LinkPermit {
    /// Gives the permit back, since its link was certainly not made.
    pub fn refund(mut self) {
        self.may_be_made = false;
    }
}

impl Drop for LinkPermit {
    fn drop(&mut self) {
        let mut state = self.usage.state.lock();
        state.in_flight -= 1;
        state.made += u64::from(self.may_be_made);
    }
}

//! This router's copy of the registry.
//!
//! The meta group's feed keeps it current. After a restart of that feed, the copy fetches what
//! differs from a replica at the router's feed index or later, and applies on top the updates that
//! the feed has brought meanwhile.

use std::sync::{
    Arc,
    atomic::{
        AtomicBool,
        Ordering::{Acquire, Release},
    },
};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use terse_model::{
    KeyHash, MonotonicTime, Registry, WallTime,
    registry::{RegistryUpdate, upgrade::InlineChange},
};
use tokio::sync::Notify;

use crate::clock;

/// The last known registry. Only the control thread changes it.
pub(crate) struct RegistryCopy {
    current: ArcSwap<Registry>,
    /// Whether it has every change up to the router's feed index.
    complete: AtomicBool,
    state: Mutex<State>,
    pub(super) wanted: Notify,
    pub(super) loaded: Notify,
}

#[derive(Default)]
struct State {
    /// How often the feed has restarted. A fetch that began before the last restart is void.
    restarts: u64,
    /// The updates that have arrived while the copy is incomplete.
    collected: Vec<RegistryUpdate>,
    /// The end of the last lease under which the copy was complete, while it is not.
    fresh_until: MonotonicTime,
    /// When the copy last changed or was replaced.
    as_of: WallTime,
    /// A copy from before a rollback or a recovery, with its time. It may know of revocations that
    /// the meta group has lost.
    earlier: Option<(Arc<Registry>, WallTime)>,
}

impl RegistryCopy {
    pub(super) fn new(registry: Arc<Registry>) -> Self {
        let (complete, state, wanted, loaded) = Default::default();
        Self { current: registry.into(), complete, state, wanted, loaded }
    }

    pub fn load(&self) -> Guard<Arc<Registry>> {
        self.current.load()
    }

    pub fn load_full(&self) -> Arc<Registry> {
        self.current.load_full()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.complete.load(Acquire)
    }

    /// Has the next complete registry checked against what `former` knew.
    pub(super) fn inherit(&self, former: &Self) {
        let mut theirs = former.state.lock();
        let as_of = theirs.as_of;
        self.state.lock().earlier = theirs.earlier.take().or(Some((former.load_full(), as_of)));
    }

    pub(super) fn update(&self, update: &RegistryUpdate) {
        if !self.is_complete() {
            self.state.lock().collected.push(update.clone());
        // A fetch may have got ahead of the feed.
        } else if update.head.revision > self.load().revision() {
            self.change(|registry| registry.apply_update(update));
        }
    }

    pub(super) fn change_inline(&self, change: &InlineChange) {
        self.change(|registry| change.apply_to(registry));
    }

    fn change(&self, change: impl FnOnce(&mut Registry)) {
        let mut registry = Registry::clone(&self.load());
        change(&mut registry);
        self.current.store(registry.into());
        self.state.lock().as_of = clock::wall();
    }

    /// Marks the copy as incomplete, because the feed has skipped changes. It stays in use.
    pub(super) fn restart(&self, was_recovered: bool, last_fresh: MonotonicTime) {
        let mut state = self.state.lock();
        if self.complete.swap(false, Release) || state.restarts == 0 {
            state.fresh_until = last_fresh;
        }
        state.restarts += 1;
        state.collected.clear();
        if was_recovered {
            // A recovery never reuses a key's ID, so the time of the copy does not matter.
            state.earlier.get_or_insert((self.load_full(), WallTime(i64::MAX)));
        }
        self.wanted.notify_one();
    }

    /// Returns when the copy was last current, if a later lease does not show that it still is.
    pub fn outdated_since(&self) -> Option<MonotonicTime> {
        let state = (!self.is_complete()).then(|| self.state.lock())?;
        (state.restarts > 0).then_some(state.fresh_until)
    }

    pub(super) fn restarts(&self) -> u64 {
        self.state.lock().restarts
    }

    /// Completes the copy with the meta group's registry as of the last restart or later. With
    /// `keeps_revocations`, it returns the keys that are revoked here although they are not there.
    pub(super) fn install(&self, mut registry: Registry, keeps_revocations: bool) -> Vec<KeyHash> {
        let mut state = self.state.lock();
        for update in std::mem::take(&mut state.collected) {
            if update.head.revision > registry.revision() {
                registry.apply_update(&update);
            }
        }
        let earlier = state.earlier.take().filter(|_| keeps_revocations);
        let lost =
            earlier.map(|(it, as_of)| it.revoked_among(&registry, as_of)).unwrap_or_default();
        registry.revoke(&lost);
        state.as_of = clock::wall();
        self.current.store(registry.into());
        self.complete.store(true, Release);
        self.loaded.notify_waiters();
        lost
    }
}

#[cfg(test)]
mod tests {
    use terse_model::{Format, KeyId, RegistryCommand, RequestId};

    use super::*;

    #[test]
    fn a_fetch_may_be_behind_the_feed_or_ahead_of_it() {
        let add = |byte| RegistryCommand::admin_key(KeyHash([byte; 32]), WallTime(0));
        let (mut registry, mut states, mut updates) = (Registry::default(), Vec::new(), Vec::new());
        for (command, request) in
            [add(1), add(2), RegistryCommand::RevokeKey(KeyId(2))].into_iter().zip(0..)
        {
            updates.extend(registry.apply_command(RequestId(request), command, Format(2)).unwrap());
            states.push(registry.clone());
        }
        let keys = |copy: &RegistryCopy| Vec::from_iter(copy.load().keys().map(|key| key.id.0));
        let copy = RegistryCopy::new(Arc::default());

        copy.restart(false, MonotonicTime(0));
        copy.update(&updates[1]);
        copy.install(states[0].clone(), true);
        assert_eq!(keys(&copy), [1, 2]);

        copy.restart(false, MonotonicTime(0));
        assert!(!copy.is_complete());
        copy.install(states[2].clone(), true);
        copy.update(&updates[1]);
        assert_eq!(keys(&copy), [1], "a revoked key came back");
    }
}

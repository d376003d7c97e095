//! A budget that owners share, so that one which floods the router cannot shut out the others.
//!
//! An owner may hold at most [`MAX_RATIO`] times what is still free. That is the dynamic threshold
//! of Choudhury and Hahne, "Dynamic Queue Length Thresholds for Shared-Memory Packet Switches"
//! (1998). One owner alone gets four fifths of the budget. However many flood it, they converge to
//! equal shares and leave some of it free, so an owner that holds little is never refused.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use terse_model::OwnerId;

const MAX_RATIO: usize = 4;

/// The ratio for work that is already done. If an owner's new requests could take this room too,
/// every result would be refused during a flood.
const MAX_RATIO_FOR_RESULTS: usize = 8;

/// A number of units, such as bytes, and how many of them each owner holds.
pub(crate) struct FairBudget {
    size: usize,
    state: Mutex<State>,
}

struct State {
    free: usize,
    held: HashMap<OwnerId, usize>,
}

impl State {
    fn has_room(&self, owner: OwnerId, units: usize, ratio: usize) -> bool {
        let held = self.held.get(&owner).unwrap_or(&0).saturating_add(units);
        self.free.checked_sub(units).is_some_and(|free| held <= ratio * free)
    }
}

impl FairBudget {
    /// Returns a budget of which a single owner can hold `units`.
    pub fn for_one_owner(units: usize) -> Arc<Self> {
        let size = units + units.div_ceil(MAX_RATIO);
        Arc::new(Self { size, state: Mutex::new(State { free: size, held: HashMap::default() }) })
    }

    /// Whether so much is free that no owner would be refused a few more units.
    pub fn is_mostly_free(&self) -> bool {
        self.state.lock().free > self.size / 2
    }

    pub fn has_room(&self, owner: OwnerId, units: usize) -> bool {
        self.state.lock().has_room(owner, units, MAX_RATIO)
    }

    /// Returns a share of no units.
    pub fn share(self: &Arc<Self>, owner: OwnerId) -> Share {
        Share { budget: self.clone(), owner, units: 0 }
    }
}

/// The error for a request that its owner's share has no room for.
#[derive(Debug)]
pub(crate) struct Overloaded;

/// The units that one request holds. They are freed when it is dropped.
pub(crate) struct Share {
    budget: Arc<FairBudget>,
    owner: OwnerId,
    units: usize,
}

impl Share {
    /// Holds `units` for a result, in the place of what it held. Holding fewer always succeeds.
    pub fn resize(&mut self, units: usize) -> Result<(), Overloaded> {
        self.resize_within(units, MAX_RATIO_FOR_RESULTS)
    }

    fn resize_within(&mut self, units: usize, ratio: usize) -> Result<(), Overloaded> {
        let mut state = self.budget.state.lock();
        if units > self.units && !state.has_room(self.owner, units - self.units, ratio) {
            return Err(Overloaded);
        }
        state.free = state.free + self.units - units;
        match state.held.get(&self.owner).unwrap_or(&0) + units - self.units {
            0 => state.held.remove(&self.owner),
            held => state.held.insert(self.owner, held),
        };
        self.units = units;
        Ok(())
    }

    pub fn grow(&mut self, units: usize) -> Result<(), Overloaded> {
        if units == 0 {
            Ok(())
        } else {
            self.resize_within(self.units.saturating_add(units), MAX_RATIO)
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(budget: &Arc<FairBudget>, owner: u32) -> Option<Share> {
        let mut share = budget.share(OwnerId(owner));
        share.grow(1).ok().map(|()| share)
    }

    #[test]
    fn owners_that_flood_get_equal_shares_and_leave_room_for_another() {
        let budget = FairBudget::for_one_owner(2000);
        let first = Vec::from_iter(std::iter::from_fn(|| take(&budget, 0)));
        assert_eq!(first.len(), 2000);

        let mut result = budget.share(OwnerId(0));
        assert!(result.resize(200).is_ok() && result.resize(300).is_err());
        drop(result);

        let mut floods = [first, Vec::new(), Vec::new(), Vec::new()];
        for _ in 0..2000 {
            for (shares, owner) in floods.iter_mut().zip(0..) {
                shares.pop();
                shares.extend(std::iter::from_fn(|| take(&budget, owner)));
                assert!(take(&budget, 9).is_some());
            }
        }
        let sizes = floods.each_ref().map(Vec::len);
        assert!(sizes.iter().all(|size| size.abs_diff(sizes[0]) <= 8), "{sizes:?}");
        drop(floods);
        assert!(budget.state.lock().held.is_empty() && budget.has_room(OwnerId(0), 2000));
    }
}

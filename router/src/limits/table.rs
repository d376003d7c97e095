//! What each client owes, in a fixed amount of memory.
//!
//! A client's hash picks a set of a few slots, and a newcomer takes the slot of whoever owes least
//! there. So a flood of addresses can make the table forget only those who took less than each of
//! them did, and nobody is ever charged for another. The hash has a random key, so nobody can aim
//! at a set.

use std::hash::{BuildHasher, Hash, RandomState};

use parking_lot::Mutex;
use terse_model::Moment;

use super::rate::{Quota, Rate, RetryAfter};

const SLOTS_IN_SET: usize = 8;

/// Room for 65,536 clients that owe something, in about a megabyte.
const SETS: usize = 8192;

#[derive(Clone, Copy, Default)]
struct Slot {
    client: u64,
    paid_at: Moment,
}

/// One limit. With no rate, it lets everything in and takes no memory.
pub(super) struct Table {
    pub quota: Option<Quota>,
    hasher: RandomState,
    sets: Box<[Mutex<[Slot; SLOTS_IN_SET]>]>,
}

impl Table {
    pub fn for_each_client(rate: Rate) -> Self {
        Self::new(rate, SETS)
    }

    /// For a limit on all clients together, whose client is `()`.
    pub fn overall(rate: Rate) -> Self {
        Self::new(rate, 1)
    }

    fn new(Rate(quota): Rate, sets: usize) -> Self {
        let sets = (0..quota.map_or(0, |_| sets)).map(|_| Mutex::default()).collect();
        Self { quota, hasher: RandomState::new(), sets }
    }

    /// Takes `count` if there is room, and otherwise nothing.
    pub fn take(&self, client: impl Hash, count: u32, now: Moment) -> Result<(), RetryAfter> {
        let take = |quota: Quota, paid_at: &mut Moment| {
            quota.check(*paid_at, count, now).map(|()| quota.charge(paid_at, count, now))
        };
        self.with(client, take).unwrap_or(Ok(()))
    }

    /// Takes `count` only if `others` let it in too.
    pub fn take_with(
        &self,
        client: impl Hash + Copy,
        count: u32,
        now: Moment,
        others: impl FnOnce() -> Result<(), RetryAfter>,
    ) -> Result<(), RetryAfter> {
        self.take(client, count, now)?;
        others().inspect_err(|_| self.give_back(client, count))
    }

    pub fn give_back(&self, client: impl Hash, count: u32) {
        self.with(client, |quota, paid_at| quota.refund(paid_at, count));
    }

    /// Whether there is room for one.
    pub fn check(&self, client: impl Hash, now: Moment) -> Result<(), RetryAfter> {
        self.with(client, |quota, paid_at| quota.check(*paid_at, 1, now)).unwrap_or(Ok(()))
    }

    /// Takes one for what has happened already, room or not, and says whether there was room. What
    /// is past the limit lengthens the wait, to one period at most.
    pub fn charge(&self, client: impl Hash, now: Moment) -> Result<(), RetryAfter> {
        let charge = |quota: Quota, paid_at: &mut Moment| {
            let had_room = quota.check(*paid_at, 1, now).is_ok();
            quota.charge(paid_at, 1, now);
            *paid_at = (*paid_at).min(now + (2 * quota.period - quota.period / quota.count));
            if had_room { Ok(()) } else { quota.check(*paid_at, 1, now) }
        };
        self.with(client, charge).unwrap_or(Ok(()))
    }

    fn with<T>(&self, client: impl Hash, work: impl FnOnce(Quota, &mut Moment) -> T) -> Option<T> {
        let (quota, client) = (self.quota?, self.hasher.hash_one(client));
        let mut set = self.sets[client as usize % self.sets.len()].lock();
        if let Some(slot) = set.iter_mut().find(|slot| slot.client == client) {
            return Some(work(quota, &mut slot.paid_at));
        }
        let mut new = Slot { client, paid_at: Moment(0) };
        let outcome = work(quota, &mut new.paid_at);
        if new.paid_at > Moment(0) {
            *set.iter_mut().min_by_key(|slot| slot.paid_at).expect("a set has slots") = new;
        }
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment(1) + Duration::from_secs(seconds)
    }

    fn wait(seconds: u64) -> Result<(), RetryAfter> {
        Err(RetryAfter(Duration::from_secs(seconds)))
    }

    fn ten_a_minute() -> Table {
        Table::for_each_client("10/m".parse().unwrap())
    }

    #[test]
    fn a_burst_is_let_in_and_then_the_rate() {
        let table = ten_a_minute();
        assert_eq!(table.take("a", 10, at(0)), Ok(()));
        assert_eq!([table.take("a", 1, at(0)), table.take("a", 3, at(1))], [wait(6), wait(17)]);
        assert_eq!([table.take("b", 1, at(1)), table.take("a", 1, at(6))], [Ok(()), Ok(())]);
        assert_eq!([table.take("a", 10, at(900)), table.take("a", 1, at(900))], [Ok(()), wait(6)]);
    }

    #[test]
    fn a_batch_larger_than_the_limit_is_paid_for_afterwards() {
        let table = ten_a_minute();
        assert_eq!([table.take("a", 1, at(0)), table.take("a", 100, at(0))], [Ok(()), wait(6)]);
        assert_eq!([table.take("a", 100, at(6)), table.take("a", 1, at(6))], [Ok(()), wait(546)]);
    }

    #[test]
    fn what_another_limit_refuses_costs_nothing() {
        let table = ten_a_minute();
        assert_eq!(table.take_with("a", 10, at(0), || wait(1)), wait(1));
        assert_eq!(table.take("a", 10, at(0)), Ok(()));
    }

    #[test]
    fn a_debt_run_up_past_the_limit_has_an_end() {
        let table = ten_a_minute();
        assert_eq!((0..1000).filter(|_| table.charge("a", at(0)).is_ok()).count(), 10);
        assert_eq!([table.check("a", at(0)), table.check("a", at(60))], [wait(60), Ok(())]);
    }

    #[test]
    fn a_flood_of_clients_frees_no_offender_and_blames_no_newcomer() {
        let table = Table::new("10/m".parse().unwrap(), 16);
        assert_eq!(table.take("offender", 10, at(0)), Ok(()));
        assert!((0..100_000).all(|client| table.take(client, 1, at(0)).is_ok()));
        assert_eq!(table.check("offender", at(0)), wait(6));
    }
}

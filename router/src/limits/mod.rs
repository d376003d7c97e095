//! Rate limits. Each router counts by itself.

mod rate;
mod table;

use std::{
    hash::Hash,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

pub(crate) use rate::RetryAfter;
pub use rate::{Rate, RateError};
use table::Table;
use terse_model::{Key, KeyId};

use crate::{address::ClientAddress, clock};

/// The default is no limit at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    /// These three count the links that callers with a key create.
    pub creates_by_key: Rate,
    pub creates_by_address: Rate,
    pub creates: Rate,
    /// These two count the links that callers without one create.
    pub anonymous_by_address: Rate,
    pub anonymous: Rate,
    pub reports_by_address: Rate,
    pub reports: Rate,
    /// Unknown codes and unknown keys.
    pub misses_by_address: Rate,
    pub visits_by_address: Rate,
    pub visits: Rate,
    /// These two count wrong passwords.
    pub passwords_by_address: Rate,
    pub passwords_by_link: Rate,
}

#[derive(Clone, Copy)]
enum Kind {
    Creates,
    Anonymous,
    Reports,
    Misses,
    Visits,
    Passwords,
}

/// In the order of [`Kind`].
const KINDS: [&str; 6] = ["creates", "anonymous", "reports", "misses", "visits", "passwords"];

/// A limit on each address, and one on something that several addresses share.
struct Pair {
    by_address: Table,
    shared: Table,
}

impl Pair {
    fn with_overall(by_address: Rate, overall: Rate) -> Self {
        Self { by_address: Table::for_each_client(by_address), shared: Table::overall(overall) }
    }

    fn take(&self, client: ClientAddress, shared: impl Hash, count: u32) -> Result<(), RetryAfter> {
        let now = clock::now();
        let shared = || self.shared.take(shared, count, now);
        self.by_address.take_with(client.subscriber(), count, now, shared)
    }
}

pub(crate) struct Limits {
    creates_by_key: Table,
    creates: Pair,
    anonymous: Pair,
    reports: Pair,
    misses: Table,
    visits: Pair,
    passwords: Pair,
    /// Until this moment a visit might be refused. While it is zero, a visit reads nothing else.
    wary_until: Alone,
    refused: [AtomicU64; KINDS.len()],
}

/// Every visit reads it, so it shares no cache line with what is written.
#[repr(align(128))]
struct Alone(AtomicU64);

impl Limits {
    pub fn new(rates: &Rates) -> Self {
        let counts_visits = [rates.visits_by_address, rates.visits] != [Rate::default(); 2];
        Self {
            creates_by_key: Table::for_each_client(rates.creates_by_key),
            creates: Pair::with_overall(rates.creates_by_address, rates.creates),
            anonymous: Pair::with_overall(rates.anonymous_by_address, rates.anonymous),
            reports: Pair::with_overall(rates.reports_by_address, rates.reports),
            misses: Table::for_each_client(rates.misses_by_address),
            visits: Pair::with_overall(rates.visits_by_address, rates.visits),
            passwords: Pair {
                by_address: Table::for_each_client(rates.passwords_by_address),
                shared: Table::for_each_client(rates.passwords_by_link),
            },
            wary_until: Alone(AtomicU64::new(if counts_visits { u64::MAX } else { 0 })),
            refused: Default::default(),
        }
    }

    /// Counts `links` that are about to be created, with a key or without.
    pub fn create(
        &self,
        key: Option<KeyId>,
        client: ClientAddress,
        links: u32,
    ) -> Result<(), RetryAfter> {
        let Some(key) = key else {
            // Addresses are too easily had to be given credit.
            let taken = match self.anonymous.by_address.quota {
                Some(quota) if links > quota.count => Err(RetryAfter(quota.period)),
                _ => self.anonymous.take(client, (), links),
            };
            return self.count(Kind::Anonymous, taken);
        };
        let others = || self.creates.take(client, (), links);
        self.count(Kind::Creates, self.creates_by_key.take_with(key, links, clock::now(), others))
    }

    pub fn report(&self, client: ClientAddress) -> Result<(), RetryAfter> {
        self.count(Kind::Reports, self.reports.take(client, (), 1))
    }

    /// Counts a guess that has failed. It counts even past the limit, or a client could make many
    /// at once whenever it had room for one.
    pub fn miss(&self, client: ClientAddress) -> Result<(), RetryAfter> {
        let (client, now) = (client.subscriber(), clock::now());
        let charged = self.misses.charge(client, now);
        if let Err(RetryAfter(wait)) = self.misses.check(client, now) {
            self.wary_until.0.fetch_max((now + wait).0, Relaxed);
        }
        self.count(Kind::Misses, charged)
    }

    /// Whether the client may guess at all. One that is out of misses must be refused its hits too,
    /// or it could still tell them apart.
    pub fn may_guess(&self, client: ClientAddress) -> Result<(), RetryAfter> {
        self.count(Kind::Misses, self.misses.check(client.subscriber(), clock::now()))
    }

    /// Counts a visit, before anything is looked up.
    pub fn visit(&self, client: impl FnOnce() -> ClientAddress) -> Result<(), RetryAfter> {
        match self.wary_until.0.load(Relaxed) {
            0 => Ok(()),
            until => self.visit_while_wary(until, client()),
        }
    }

    fn visit_while_wary(&self, until: u64, client: ClientAddress) -> Result<(), RetryAfter> {
        if clock::now().0 >= until {
            self.wary_until.0.compare_exchange(until, 0, Relaxed, Relaxed).ok();
        }
        self.may_guess(client)?;
        self.count(Kind::Visits, self.visits.take(client, (), 1))
    }

    /// Counts a password before it is checked, so that no number of them at once passes the limit.
    pub fn try_password(&self, client: ClientAddress, link: &Key) -> Result<(), RetryAfter> {
        self.count(Kind::Passwords, self.passwords.take(client, link, 1))
    }

    /// The password was right, or could not be checked.
    pub fn forgive_password(&self, client: ClientAddress, link: &Key) {
        self.passwords.by_address.give_back(client.subscriber(), 1);
        self.passwords.shared.give_back(link, 1);
    }

    fn count(&self, kind: Kind, outcome: Result<(), RetryAfter>) -> Result<(), RetryAfter> {
        outcome.inspect_err(|_| _ = self.refused[kind as usize].fetch_add(1, Relaxed))
    }

    pub fn publish_metrics(&self) {
        for (limit, refused) in KINDS.into_iter().zip(&self.refused) {
            metrics::counter!("terse_rate_limited_total", "limit" => limit)
                .absolute(refused.load(Relaxed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(number: u8) -> ClientAddress {
        ClientAddress([203, 0, 113, number].into())
    }

    fn a_day(count: u32) -> Rate {
        format!("{count}/d").parse().unwrap()
    }

    #[test]
    fn a_create_needs_room_under_each_of_its_limits_and_no_other() {
        let limits = Limits::new(&Rates {
            creates_by_key: a_day(10),
            creates_by_address: a_day(15),
            creates: a_day(20),
            anonymous_by_address: a_day(2),
            anonymous: a_day(3),
            ..Rates::default()
        });
        let script = [
            (Some(1), 1, 10, true),
            (Some(1), 2, 1, false),
            (Some(2), 1, 6, false),
            (Some(2), 2, 10, true),
            (Some(3), 3, 1, false),
            (None, 1, 3, false),
            (None, 1, 2, true),
            (None, 1, 1, false),
            (None, 2, 1, true),
            (None, 3, 1, false),
        ];
        for (step, (key, address, links, fits)) in script.into_iter().enumerate() {
            assert_eq!(
                limits.create(key.map(KeyId), client(address), links).is_ok(),
                fits,
                "{step}"
            );
        }
    }

    #[test]
    fn a_visit_needs_no_address_until_somebody_is_out_of_misses() {
        let limits = Limits::new(&Rates { misses_by_address: a_day(2), ..Rates::default() });
        assert_eq!(limits.miss(client(1)), Ok(()));
        assert_eq!(limits.visit(|| unreachable!()), Ok(()));
        assert_eq!(limits.miss(client(1)), Ok(()));
        assert!(limits.visit(|| client(1)).is_err());
        assert_eq!(limits.visit(|| client(2)), Ok(()));
    }
}

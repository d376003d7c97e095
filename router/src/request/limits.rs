//! Rate limits. Each router enforces them on its own, without coordination.

mod misses;
mod passwords;
mod rate;
mod slots;
mod table;

use std::{
    net::{IpAddr, SocketAddr},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use misses::{DELAY, Misses};
use passwords::PasswordAttempts;
pub(crate) use rate::RetryAfter;
pub use rate::{Rate, RateError};
use table::Table;
use terse_model::{Key, OwnerId};
use terse_protocol::Actor;
use tokio::time::sleep;

use super::{ClientAddress, Source};
use crate::clock;

/// How long a password waits for earlier checks from its address, which many people may share.
const PASSWORD_QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
const PASSWORD_CHECK_TIME: Duration = Duration::from_millis(30);

/// The keys that one owner's managers may make, and their changes to its settings. It is always on.
const SETTINGS_BY_OWNER: &str = "1000/d";

/// The configured rate limits. The default is no limit at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    /// This and the next two limit the links that callers with a key create.
    pub creates_by_key: Rate,
    pub creates_by_address: Rate,
    pub creates: Rate,
    /// This and the next limit the links that callers without a key create.
    pub anonymous_by_address: Rate,
    pub anonymous: Rate,
    pub reports_by_address: Rate,
    pub reports: Rate,
    /// Limits misses: requests that name an unknown code or an unknown key.
    pub misses_by_address: Rate,
    pub visits_by_address: Rate,
    pub visits: Rate,
    /// Wrong passwords from one address for one link.
    pub passwords_by_address: Rate,
    /// Wrong passwords for one link. Past it, addresses that have failed there are refused.
    pub passwords_by_link: Rate,
    /// Whether to refuse, instead of delay, the visits of an address that is over its miss limit,
    /// and to refuse everybody's passwords for a link that is over its limit.
    pub strict_lockout: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Creates,
    Anonymous,
    Reports,
    Misses,
    Visits,
    PasswordAttempts,
}

/// The metric label of each [`Kind`], in its order.
const KINDS: [&str; 6] = ["creates", "anonymous", "reports", "misses", "visits", "passwords"];

/// A limit on each address, and one on all of them together.
struct LimitPair {
    by_address: Table,
    shared: Table,
}

impl LimitPair {
    fn with_overall(by_address: Rate, overall: Rate) -> Self {
        Self { by_address: Table::for_each_client(by_address), shared: Table::overall(overall) }
    }

    fn take(&self, subscriber: IpAddr, count: u32) -> Result<(), RetryAfter> {
        let now = clock::now();
        let shared = || self.shared.take((), count, now);
        self.by_address.take_with(subscriber, count, now, shared)
    }
}

/// The state of all rate limits, which every worker shares.
pub(crate) struct Limits {
    creates_by_key: Table,
    settings_by_owner: Table,
    creates: LimitPair,
    anonymous: LimitPair,
    reports: LimitPair,
    misses: Misses,
    visits: LimitPair,
    passwords: PasswordAttempts,
    is_strict: bool,
    /// Until this time a visit may be delayed or refused. While it is zero, visits skip all checks.
    check_until: CachePadded,
    refused: [AtomicU64; KINDS.len()],
    delayed: AtomicU64,
}

/// An atomic on a cache line of its own, so that every visit can read it without contention.
#[repr(align(128))]
struct CachePadded(AtomicU64);

impl Limits {
    pub fn new(rates: &Rates) -> Self {
        let is_strict = rates.strict_lockout;
        let (by_address, by_link) = (rates.passwords_by_address, rates.passwords_by_link);
        let counts_visits = [rates.visits_by_address, rates.visits] != [Rate::default(); 2];
        Self {
            creates_by_key: Table::for_each_client(rates.creates_by_key),
            settings_by_owner: Table::for_each_client(
                SETTINGS_BY_OWNER.parse().expect("it is a rate"),
            ),
            creates: LimitPair::with_overall(rates.creates_by_address, rates.creates),
            anonymous: LimitPair::with_overall(rates.anonymous_by_address, rates.anonymous),
            reports: LimitPair::with_overall(rates.reports_by_address, rates.reports),
            misses: Misses::new(rates.misses_by_address),
            visits: LimitPair::with_overall(rates.visits_by_address, rates.visits),
            passwords: PasswordAttempts::new(by_address, by_link, is_strict),
            is_strict,
            delayed: AtomicU64::new(0),
            check_until: CachePadded(AtomicU64::new(if counts_visits { u64::MAX } else { 0 })),
            refused: Default::default(),
        }
    }

    /// Counts `links` that are about to be created, by a key or a person, or else anonymously.
    pub fn create(
        &self,
        key: Option<Actor>,
        client: ClientAddress,
        links: u32,
    ) -> Result<(), RetryAfter> {
        let Some(key) = key else {
            // Addresses are cheap, so an anonymous batch may not exceed the quota even once.
            let taken = match self.anonymous.by_address.quota {
                Some(quota) if links > quota.count => Err(RetryAfter(quota.period)),
                _ => self.anonymous.take(client.subscriber(), links),
            };
            return self.count(Kind::Anonymous, taken);
        };
        let others = || self.creates.take(client.subscriber(), links);
        self.count(Kind::Creates, self.creates_by_key.take_with(key, links, clock::now(), others))
    }

    pub fn change_settings(&self, owner: OwnerId) -> Result<(), RetryAfter> {
        self.settings_by_owner.take(owner, 1, clock::now())
    }

    pub fn report(&self, client: ClientAddress) -> Result<(), RetryAfter> {
        self.count(Kind::Reports, self.reports.take(client.subscriber(), 1))
    }

    /// Counts a guess that has failed. It counts even past the limit, or a client could make many
    /// at once whenever it had room for one.
    pub fn miss(&self, source: Source) -> Result<(), RetryAfter> {
        let now = clock::now();
        let charged = self.misses.charge(source, now);
        if let Err(RetryAfter(wait)) = self.misses.check(source, now) {
            self.check_until.0.fetch_max((now + wait).0, Relaxed);
        }
        self.count(Kind::Misses, charged)
    }

    /// Checks that the client is within its miss limit. One that is over it must be refused its
    /// hits too, or it could still tell hits from misses.
    pub fn may_guess(&self, source: Source) -> Result<(), RetryAfter> {
        self.count(Kind::Misses, self.misses.check(source, clock::now()))
    }

    /// Counts a visit, before anything is looked up. Returns whether it may be answered at once.
    pub fn admits_at_once(&self, source: impl FnOnce() -> Source) -> Result<bool, RetryAfter> {
        match self.check_until.0.load(Relaxed) {
            0 => Ok(true),
            until => self.check_visit(until, source()),
        }
    }

    fn check_visit(&self, until: u64, source: Source) -> Result<bool, RetryAfter> {
        let now = clock::now();
        if now.0 >= until {
            self.check_until.0.compare_exchange(until, 0, Relaxed, Relaxed).ok();
        }
        let room = self.misses.check(source, now);
        if self.is_strict {
            self.count(Kind::Misses, room)?;
        }
        self.count(Kind::Visits, self.visits.take(source.verified(), 1))?;
        Ok(room.is_ok())
    }

    /// Returns how long a visit must wait before its lookup, if at all. `multiplexed` is its
    /// connection, if that is one client's and can carry many visits at once.
    pub fn delay(
        &self,
        source: impl FnOnce() -> Source,
        multiplexed: Option<SocketAddr>,
    ) -> Result<Option<Duration>, RetryAfter> {
        if self.check_until.0.load(Relaxed) == 0 {
            return Ok(None);
        }
        let now = clock::now();
        let delay = match (self.misses.check(source(), now), multiplexed) {
            (Ok(()), _) => return Ok(None),
            (Err(wait), _) if self.is_strict => Err(wait),
            (Err(_), Some(connection)) => self.misses.delay_stream(connection, now),
            (Err(_), None) => Ok(DELAY),
        };
        let delay = self.count(Kind::Misses, delay)?;
        self.delayed.fetch_add(1, Relaxed);
        Ok(Some(delay))
    }

    /// Counts a password before it is checked. [`Self::end_password`] says how that went.
    pub async fn try_password(&self, source: Source, link: &Key) -> Result<(), RetryAfter> {
        let deadline = clock::now() + PASSWORD_QUEUE_TIMEOUT;
        let begin = || self.passwords.begin(source, link, clock::now());
        while !self.count(Kind::PasswordAttempts, begin())? {
            if clock::now() >= deadline {
                return self.count(Kind::PasswordAttempts, Err(RetryAfter(Duration::from_secs(1))));
            }
            sleep(PASSWORD_CHECK_TIME).await;
        }
        Ok(())
    }

    pub fn end_password(&self, source: Source, link: &Key, was_wrong: bool) {
        self.passwords.end(source, link, was_wrong, clock::now());
    }

    fn count<T>(&self, kind: Kind, outcome: Result<T, RetryAfter>) -> Result<T, RetryAfter> {
        outcome.inspect_err(|_| _ = self.refused[kind as usize].fetch_add(1, Relaxed))
    }

    pub fn publish_metrics(&self) {
        metrics::counter!("terse_visits_held_total").absolute(self.delayed.load(Relaxed));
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
                limits
                    .create(
                        key.map(|id| Actor::Key(terse_model::KeyId(id))),
                        client(address),
                        links
                    )
                    .is_ok(),
                fits,
                "{step}"
            );
        }
    }

    #[test]
    fn a_visit_needs_no_address_until_somebody_is_out_of_misses() {
        let limits = Limits::new(&Rates { misses_by_address: a_day(2), ..Rates::default() });
        assert_eq!(limits.miss(client(1).into()), Ok(()));
        assert_eq!(limits.admits_at_once(|| unreachable!()), Ok(true));
        assert_eq!(limits.miss(client(1).into()), Ok(()));
        assert_eq!(limits.admits_at_once(|| client(1).into()), Ok(false));
        assert_eq!(limits.delay(|| client(1).into(), None), Ok(Some(DELAY)));
        assert_eq!(limits.admits_at_once(|| client(2).into()), Ok(true));
    }
}

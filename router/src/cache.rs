//! What visits need of the links that they have asked for.
//!
//! All workers share one [`Cache`], from which the feed removes what changes. Reading it takes a
//! lock and a reference count, which cores would fight over for a viral link. So each worker keeps
//! its own copies of the hottest links in a [`Front`], and checks them against marks that it only
//! reads.

use http::HeaderValue;
use quick_cache::Weighter;
use terse_model::{
    Body, Key, Origin, Position, Record, WallTime,
    lease::{Holder, Ticket},
};

/// What an entry takes besides its destination: its slot in the cache's tables, the key of an
/// entry evicted before it, and the allocator's overhead.
const ENTRY_OVERHEAD: u64 = 240;

/// The mean length that the cache's tables are sized for.
const TYPICAL_DESTINATION: u64 = 100;

/// A worker's copies stay within its core's own caches.
const FRONT_SLOTS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// `None` if the link is disabled or deleted.
    pub location: Option<HeaderValue>,
    pub expires_at: Option<WallTime>,
    pub is_alias: bool,
}

impl From<&Record> for Target {
    fn from(record: &Record) -> Self {
        let link = match &record.body {
            Body::Link(link) if !link.options.disabled => Some(link),
            _ => None,
        };
        let location = |link: &terse_model::Link| {
            HeaderValue::from_str(link.destination.as_str())
                .expect("a destination is visible ASCII")
        };
        Self {
            location: link.map(location),
            expires_at: link.and_then(|link| link.options.expires_at),
            is_alias: record.origin == Origin::Alias,
        }
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, (Target, Ticket)> for ByBytes {
    fn weight(&self, _: &Key, (target, _): &(Target, Ticket)) -> u64 {
        ENTRY_OVERHEAD + target.location.as_ref().map_or(0, |location| location.len() as u64)
    }
}

/// `None` when it is turned off.
pub(crate) struct Cache(Option<quick_cache::sync::Cache<Key, (Target, Ticket), ByBytes>>);

impl Cache {
    pub fn new(bytes: u64) -> Self {
        let entries = (bytes / (ENTRY_OVERHEAD + TYPICAL_DESTINATION)) as usize;
        Self(
            (entries > 0).then(|| quick_cache::sync::Cache::with_weighter(entries, bytes, ByBytes)),
        )
    }

    /// The link as of the holder's position. Whether that is fresh is for the lease to say.
    pub fn get(&self, key: &Key, holder: &Holder) -> Option<Target> {
        let (target, ticket) = self.0.as_ref()?.get(key)?;
        holder.honours(ticket).then_some(target)
    }

    /// Keeps what was read with `ticket`, unless a change has overtaken it.
    pub fn fill(&self, key: &Key, target: &Target, holder: &Holder, ticket: Ticket) {
        if let Some(cache) = &self.0 {
            let insert = || cache.insert(key.clone(), (target.clone(), ticket));
            holder.fill(key.position(), ticket, insert);
        }
    }

    pub fn remove(&self, key: &Key) {
        if let Some(cache) = &self.0 {
            cache.remove(key);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.0.as_ref().map_or(0, |cache| cache.weight())
    }
}

pub(crate) struct Front(Box<[Slot]>);

#[derive(Clone, Default)]
struct Slot {
    copy: Option<(Key, Target, Ticket)>,
    /// The last key that missed here. It is copied in if it comes again before the copy is used.
    contender: u64,
}

impl Default for Front {
    fn default() -> Self {
        Self(vec![Slot::default(); FRONT_SLOTS].into())
    }
}

impl Front {
    /// As [`Cache::get`].
    pub fn get(
        &mut self,
        key: &Key,
        position: Position,
        cache: &Cache,
        holder: &Holder,
    ) -> Option<Target> {
        let slot = &mut self.0[position.0 as usize % FRONT_SLOTS];
        if let Some((copied, target, ticket)) = &slot.copy
            && copied == key
            && holder.is_unchanged(position, *ticket)
        {
            slot.contender = 0;
            return Some(target.clone());
        }
        if std::mem::replace(&mut slot.contender, position.0) != position.0 {
            return cache.get(key, holder);
        }
        // The ticket comes first: what the cache holds after it is no older.
        let ticket = holder.ticket()?;
        let target = cache.get(key, holder)?;
        // Its own bytes, so that its reference count is this core's alone.
        let own =
            |shared: &HeaderValue| HeaderValue::from_bytes(shared.as_bytes()).expect("it is one");
        let copy = Target { location: target.location.as_ref().map(own), ..target };
        slot.copy = Some((key.clone(), copy, ticket));
        Some(target)
    }
}

#[cfg(test)]
mod tests {
    use terse_model::{
        Catalog, Code, Index, Interval, Moment,
        lease::{Change, Entry, Follower},
        message::{CatchUp, Renewal},
    };

    use super::*;

    impl Follower for Cache {
        fn change(&self, change: &Change) {
            if let Change::Replaced(key) = change {
                self.remove(key);
            }
        }

        fn restart(&self, _: Catalog) {}
    }

    fn key(code: &str) -> Key {
        Key::on_default_domain(Code::parse(code).unwrap())
    }

    fn target(location: &'static str) -> Target {
        Target {
            location: Some(HeaderValue::from_static(location)),
            expires_at: None,
            is_alias: true,
        }
    }

    fn restart(holder: &Holder, cache: &Cache, position: u64) -> Ticket {
        let catch_up = CatchUp::Restart { position: Index(position), catalog: None };
        holder.renew(
            Moment(0),
            Renewal { catch_up, interval: Interval::RING, leased: false },
            cache,
        );
        holder.ticket().unwrap()
    }

    #[test]
    fn a_workers_copy_goes_with_a_change_and_with_a_restart() {
        let (cache, holder) = (Cache::new(1 << 20), Holder::new(Interval::RING));
        let (key, mut front) = (key("viral"), Front::default());
        let mut get = || front.get(&key, key.position(), &cache, &holder);
        cache.fill(&key, &target("old"), &holder, restart(&holder, &cache, 1));
        assert_eq!([get(), get()], [Some(target("old")), Some(target("old"))]);
        cache.remove(&key);
        assert_eq!(get(), Some(target("old")), "the worker has its own copy by now");

        let changes = [Change::Replaced(key.clone())].into();
        holder.push(&Entry { previous: Index(1), index: Index(2), changes }, &cache);
        assert_eq!(get(), None);
        cache.fill(&key, &target("new"), &holder, holder.ticket().unwrap());
        assert_eq!([get(), get()], [Some(target("new")), Some(target("new"))]);

        restart(&holder, &cache, 9);
        assert_eq!([get(), get()], [None, None]);
    }

    #[test]
    fn keeps_to_its_budget() {
        let holder = Holder::new(Interval::RING);
        for budget in [0, 1 << 20] {
            let cache = Cache::new(budget);
            let ticket = restart(&holder, &cache, 1);
            for n in 0..20_000 {
                cache.fill(&key(&format!("code{n}")), &target("somewhere"), &holder, ticket);
            }
            assert!((budget / 2..=budget).contains(&cache.bytes()));
        }
    }
}

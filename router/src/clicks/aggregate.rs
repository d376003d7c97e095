//! Parses a buffer's clicks, and aggregates them into a row for each link, owner and tag.

use std::{cmp::Reverse, hint::black_box, net::IpAddr, ops::Range};

use foldhash::HashMap;
use ring::hmac;
use siphasher::sip::SipHasher13;
use terse_model::{CipherKey, Position, Registry};
use terse_protocol::clicks::{Click, Counts, Name, Second, Subject, Tally, Times, Visitor};
use terse_runtime::Pacer;

use super::{
    buffer::{Buffer, MAX_CLICKS, RawClick},
    events::Event,
    outbox::Outbox,
    referrer,
    user_agent::{Kind, UserAgentCache},
};
use crate::request::{ClientAddress, Countries};

/// In a sort key, these low bits of the position are replaced by the click's index in its buffer.
const INDEX_MASK: u64 = MAX_CLICKS as u64 - 1;

/// In sorted order nearly every click is a CPU cache miss. Reading this many clicks in a tight loop
/// first lets those misses overlap.
const PREFETCH_CLICKS: usize = 64;

/// More clicks of one link than this take fewer bytes as a tally.
const MAX_SINGLE_CLICKS: usize = 256;

/// The keyed hash that tells visitors apart. It is the same on all routers, and never changes.
#[derive(Clone, Copy)]
pub(crate) struct VisitorKey(SipHasher13);

impl VisitorKey {
    pub fn new(CipherKey(key): &CipherKey) -> Self {
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), b"terse visitors");
        Self(SipHasher13::new_with_key(derived.as_ref().first_chunk().expect("it has 32 bytes")))
    }

    pub(super) fn agent(self, text: &[u8]) -> u64 {
        self.0.hash(text)
    }

    #[inline]
    pub(super) fn visitor(self, address: ClientAddress, agent: u64) -> Visitor {
        let mut bytes = [0; 16];
        bytes[..8].copy_from_slice(&agent.to_le_bytes());
        let length = match address.subscriber() {
            IpAddr::V4(address) => {
                bytes[8..12].copy_from_slice(&address.octets());
                12
            }
            IpAddr::V6(address) => {
                bytes[8..].copy_from_slice(&address.octets()[..8]);
                16
            }
        };
        Visitor::of(self.0.hash(&bytes[..length]))
    }
}

/// The clicks of one link in one quarter hour.
struct Run<'a> {
    first: &'a RawClick,
    position: Position,
    counts: Counts,
    /// The index of its first click in the list of all clicks by people.
    start: usize,
}

impl Run<'_> {
    fn people(&self) -> Range<usize> {
        self.start..self.start + self.counts.clicks as usize
    }
}

/// Turns raw clicks into entries. It caches parsed user agents from one buffer to the next.
pub(super) struct Aggregator<'a> {
    countries: &'a Countries,
    key: VisitorKey,
    agents: UserAgentCache,
    tally: Tally,
    pub pacer: Pacer,
}

impl<'a> Aggregator<'a> {
    pub fn new(countries: &'a Countries, key: VisitorKey) -> Self {
        let (agents, tally) = Default::default();
        Self { countries, key, agents, tally, pacer: Pacer::default() }
    }

    /// Adds a buffer's clicks to `outbox`. Returns the class of each of the buffer's user agents.
    pub fn aggregate(&mut self, buffer: &Buffer, outbox: &mut Outbox) -> Vec<Kind> {
        let read = |(hash, text)| {
            self.pacer.step();
            (self.agents.kind(hash, text), self.key.agent(text))
        };
        let agents: Vec<_> = buffer.agents.iter().map(read).collect();
        let hosts: Vec<_> = buffer.referrers.iter().map(|(_, it)| referrer::host(it)).collect();
        let index = |(click, index): (&RawClick, u64)| click.key.position().0 & !INDEX_MASK | index;
        let mut order: Vec<_> = buffer.clicks.iter().zip(0..).map(index).collect();
        self.pacer.pause();
        order.sort_unstable();

        let (mut people, mut runs) = (Vec::with_capacity(order.len()), Vec::<Run<'_>>::new());
        let at = |index: &u64| &buffer.clicks[(index & INDEX_MASK) as usize];
        let prefetch = |some: &&[u64]| {
            let read = |click: &RawClick| {
                click.at.0 as usize + buffer.tags(click).len() + click.key.code.as_str().len()
            };
            black_box(some.iter().map(at).map(read).fold(0, usize::wrapping_add));
        };
        for click in order.chunks(PREFETCH_CLICKS).inspect(prefetch).flatten().map(at) {
            self.pacer.step();
            let ((kind, agent), at) = (agents[click.agent as usize], Second::of(click.at));
            let bots = u64::from(kind == Kind::Bot);
            let counts = Counts { day: at.day(), times: Times::at(at), clicks: 1 - bots, bots };
            let continues = |Run { first, counts: sum, .. }: &mut Run<'_>| {
                (&first.key, first.incarnation, first.owner)
                    == (&click.key, click.incarnation, click.owner)
                    && (first.tags == click.tags || buffer.tags(first) == buffer.tags(click))
                    && sum.try_add(counts)
            };
            if !runs.last_mut().is_some_and(continues) {
                let (position, start) = (click.key.position(), people.len());
                runs.push(Run { first: click, position, counts, start });
            }
            if let Kind::Person(software) = kind {
                people.push(Click {
                    visitor: self.key.visitor(click.address, agent),
                    software,
                    country: click.country.or_else(|| self.countries.of_address(click.address)),
                    referrer: hosts[click.referrer as usize].as_deref(),
                });
            }
        }
        self.write_links(&runs, &people, outbox);
        self.write_owners_and_tags(buffer, &runs, &people, outbox);
        outbox.finish_rows();
        let bots = buffer.clicks.len() - people.len();
        metrics::counter!("terse_clicks_total", "kind" => "person").increment(people.len() as u64);
        metrics::counter!("terse_clicks_total", "kind" => "bot").increment(bots as u64);
        agents.into_iter().map(|(kind, _)| kind).collect()
    }

    fn write_links(&mut self, runs: &[Run<'_>], people: &[Click<'_>], outbox: &mut Outbox) {
        let mut name = Vec::new();
        for run in runs {
            self.pacer.step();
            name.clear();
            Subject::write_link(&run.first.key, run.first.incarnation, &mut name);
            let (row, clicks) = (outbox.row(run.position, Name(&name)), &people[run.people()]);
            if clicks.len() <= MAX_SINGLE_CLICKS {
                row.add_clicks(run.counts, clicks);
            } else {
                clicks.iter().for_each(|click| self.tally.add(click));
                self.tally.bots = run.counts.bots;
                row.add_tally(run.counts, &self.tally.take());
            }
        }
    }

    fn write_owners_and_tags(
        &mut self,
        buffer: &Buffer,
        runs: &[Run<'_>],
        people: &[Click<'_>],
        outbox: &mut Outbox,
    ) {
        let mut groups = HashMap::<_, (Counts, Vec<_>)>::default();
        for run @ Run { first, counts, .. } in runs {
            self.pacer.step();
            for tag in [None].into_iter().chain(buffer.tags(first).iter().map(Some)) {
                let group =
                    groups.entry((first.owner, tag, counts.day, counts.times.first.quarter()));
                let (sum, members) =
                    group.or_insert((Counts { clicks: 0, bots: 0, ..*counts }, Vec::new()));
                sum.try_add(*counts);
                members.push(run);
            }
        }
        let named = groups.into_iter().map(|((owner, tag, ..), group)| {
            let subject = tag.map_or(Subject::Owner(owner), |tag| Subject::Tag(owner, tag.clone()));
            (subject.position(), subject.name(), group)
        });
        let mut groups: Vec<_> = named.collect();
        groups.sort_unstable_by_key(|(position, ..)| *position);
        for (position, name, (counts, mut members)) in groups {
            for click in members.iter().flat_map(|run| &people[run.people()]) {
                self.pacer.step();
                self.tally.add(click);
            }
            self.tally.bots = counts.bots;
            let top = Tally::MAX_LINKS.min(members.len());
            members.select_nth_unstable_by_key(top - 1, |run| Reverse(run.counts.clicks));
            for Run { first, counts, .. } in members[..top].iter().filter(|it| it.counts.clicks > 0)
            {
                self.tally.add_link(&first.key, first.incarnation, counts.clicks);
            }
            outbox.row(position, Name(&name)).add_tally(counts, &self.tally.take());
        }
    }

    /// Returns the raw event of one of a buffer's clicks. `kinds` are from [`Self::aggregate`].
    pub fn event<'b>(
        &self,
        buffer: &'b Buffer,
        kinds: &[Kind],
        registry: &'b Registry,
        click: &'b RawClick,
    ) -> Event<'b> {
        let host = registry.domain(click.key.domain).and_then(|domain| domain.host.as_ref());
        Event {
            at: click.at,
            domain: host.map_or("", |host| host.as_str()),
            code: click.key.code.as_str(),
            owner: registry.owner(click.owner).map_or("", |owner| owner.name.as_str()),
            tags: buffer.tags(click),
            referrer: buffer.referrers.get(click.referrer),
            agent: buffer.agents.get(click.agent),
            kind: kinds[click.agent as usize],
            country: click.country.or_else(|| self.countries.of_address(click.address)),
            address: click.address.0,
        }
    }
}

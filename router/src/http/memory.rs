//! Admission control by memory, for one worker's API and console requests.
//!
//! Each request reserves an estimate of its memory before it uses it, from a budget that owners
//! [share fairly](crate::fair_share). An owner that has used up its share gets a 503, so no load can
//! exhaust the process or shut out another owner.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use terse_api::{MAX_PAGE, Target};
use terse_model::{Link, OwnerId};
use terse_protocol::MAX_PAST_VERSIONS;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::timeout,
};

pub(super) use crate::fair_share::Overloaded;
use crate::{
    fair_share::{FairBudget, Share},
    service::Service,
};

/// What one owner's calls may hold: two of the largest batches, a dozen ordinary ones of a thousand
/// links, or two thousand single creates.
const CALLS: usize = 64 << 20;

/// The budget of calls without a key: over a hundred calls, which can shut out only each other.
const KEYLESS: usize = 4 << 20;

/// The budget of lists: two dozen pages from three nodes, if all links are of the largest. Nearly
/// all pages are a hundred times smaller.
const PAGES: usize = 128 << 20;

/// How many pages, statistics and QR codes one owner may have in progress. With fewer, its own
/// calls would wait for each other while another owner's flood makes each of them slow.
const OWNER_PERMITS: usize = 12;

/// The longest wait for a permit. A page usually takes milliseconds, and a search half a second.
const PAGE_TIMEOUT: Duration = Duration::from_secs(3);

/// The text that one node sends for one page, at most.
const PART_BYTES: usize = 1 << 20;

/// The size of the statistics of all hours that are kept, and the JSON of the longest series.
const STATS_BYTES: usize = 2 << 20;

/// The memory that a call is taken to need besides its body.
const CALL_OVERHEAD: usize = 32 << 10;

/// The memory of a link besides its text: its validated form, its write and its result.
const LINK_OVERHEAD: usize = 4096;

/// Estimates a batch's memory besides its body, which is copied twice.
pub(super) fn for_batch(links: usize, body: usize) -> usize {
    2 * body + links * LINK_OVERHEAD
}

/// Estimates the memory of a link's lists, whose items may be far larger than their JSON.
pub(super) fn for_lists(tags: &[String], targets: &[Target]) -> usize {
    const TEXT: usize = 2 * size_of::<String>();
    let conditions =
        targets.iter().map(|it| it.device.len() + it.country.len() + it.language.len());
    TEXT * (tags.len() + 8 * targets.len() + conditions.sum::<usize>())
}

/// Estimates the memory of rules besides their body: each rule, its pattern and its audit line.
pub(super) fn for_rules(rules: usize, body: usize) -> usize {
    4 * body + rules * 128
}

/// The memory that one worker's requests may use, in separate budgets by kind of request.
pub(crate) struct MemoryBudget {
    pub(super) calls: Arc<FairBudget>,
    keyless: Arc<FairBudget>,
    /// A page's size is unknown until it arrives. So it reserves the worst case, and waits for that
    /// instead of being refused.
    pages: Semaphore,
    /// Permits by owner, so that an owner with many requests waits here and not ahead of others.
    owners: Mutex<HashMap<OwnerId, Weak<Semaphore>>>,
}

impl Default for MemoryBudget {
    fn default() -> Self {
        let [calls, keyless] = [CALLS, KEYLESS].map(FairBudget::for_one_owner);
        Self { calls, keyless, pages: Semaphore::new(PAGES), owners: Mutex::default() }
    }
}

impl MemoryBudget {
    /// Reserves the memory that any call of this caller needs.
    pub(super) fn for_call(&self, service: &Service<'_>) -> Result<Reservation, Overloaded> {
        match service.is_known() {
            true => Reservation::new(self.calls.share(service.owner())),
            false => self.for_keyless_call(),
        }
    }

    pub(super) fn for_keyless_call(&self) -> Result<Reservation, Overloaded> {
        Reservation::new(self.keyless.share(OwnerId::ANONYMOUS))
    }

    pub(super) fn has_room_for(&self, owner: OwnerId) -> bool {
        self.calls.has_room(owner, CALL_OVERHEAD)
    }

    pub(super) async fn for_owner(
        &self,
        owner: OwnerId,
    ) -> Result<OwnedSemaphorePermit, Overloaded> {
        let permit = self.queue_of(owner).acquire_owned();
        timeout(PAGE_TIMEOUT, permit).await.ok().and_then(Result::ok).ok_or(Overloaded)
    }

    fn queue_of(&self, owner: OwnerId) -> Arc<Semaphore> {
        let mut owners = self.owners.lock();
        owners.get(&owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::new(Semaphore::new(OWNER_PERMITS));
            owners.retain(|_, queue| queue.strong_count() > 0);
            owners.insert(owner, Arc::downgrade(&queue));
            queue
        })
    }

    /// Waits for the memory of up to `links` from each node, the merged page, and its text.
    pub(super) async fn for_page(
        &self,
        service: &Service<'_>,
        links: usize,
    ) -> Result<PagePermit<'_>, Overloaded> {
        let links = links.min(MAX_PAGE);
        let part = (links * Link::MAX_BYTES).min(PART_BYTES);
        self.wait_for(service, part * (service.sources() + 2) + links * LINK_OVERHEAD).await
    }

    /// Waits for the memory of one link's history.
    pub(super) async fn for_history(
        &self,
        service: &Service<'_>,
    ) -> Result<PagePermit<'_>, Overloaded> {
        self.wait_for(service, MAX_PAST_VERSIONS as usize * Link::MAX_BYTES).await
    }

    /// Waits for the memory of a subject's statistics, and of up to `links` read with them.
    pub(super) async fn for_stats(
        &self,
        service: &Service<'_>,
        links: usize,
    ) -> Result<PagePermit<'_>, Overloaded> {
        self.wait_for(service, STATS_BYTES + links * (Link::MAX_BYTES + LINK_OVERHEAD)).await
    }

    async fn wait_for(
        &self,
        service: &Service<'_>,
        bytes: usize,
    ) -> Result<PagePermit<'_>, Overloaded> {
        let _owner = self.for_owner(service.owner()).await?;
        let reservation =
            timeout(PAGE_TIMEOUT, self.pages.acquire_many(bytes.min(PAGES) as u32)).await;
        let _bytes = reservation.ok().and_then(Result::ok).ok_or(Overloaded)?;
        Ok(PagePermit { _owner, _bytes })
    }
}

/// The permission to build one page of a list or of statistics, until it is dropped.
pub(super) struct PagePermit<'a> {
    _owner: OwnedSemaphorePermit,
    _bytes: SemaphorePermit<'a>,
}

/// The memory that is reserved for one request. It is released when this is dropped.
pub(super) struct Reservation(Share);

impl Reservation {
    fn new(mut share: Share) -> Result<Self, Overloaded> {
        share.grow(CALL_OVERHEAD).map(|()| Self(share))
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), Overloaded> {
        self.0.grow(bytes)
    }

    /// Keeps memory reserved for a large response until it is sent, however slow its reader is.
    pub fn keep_for(mut self, answer: Vec<u8>) -> Result<Bytes, Overloaded> {
        struct Held {
            answer: Vec<u8>,
            _reservation: Reservation,
        }

        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.answer
            }
        }

        self.0.resize(answer.capacity() + CALL_OVERHEAD)?;
        Ok(Bytes::from_owner(Held { answer, _reservation: self }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_holds_just_its_own_size_until_it_is_dropped() {
        let (budget, owner) = (MemoryBudget::default().calls, OwnerId::ADMIN);
        let reserve = || Reservation::new(budget.share(owner)).unwrap();
        let is_left = |bytes| budget.has_room(owner, bytes) && !budget.has_room(owner, bytes + 1);
        for (reserved, size) in [(0, 1 << 20), (8 << 20, 1 << 10)] {
            let mut reservation = reserve();
            reservation.grow(reserved).unwrap();
            let answer = reservation.keep_for(vec![0; size]).unwrap();
            assert!(is_left(CALLS - size - CALL_OVERHEAD));
            drop(answer);
            assert!(is_left(CALLS));
        }
        assert!(reserve().keep_for(vec![0; CALLS * 9 / 8]).is_err());
    }
}

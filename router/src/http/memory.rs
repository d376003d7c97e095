//! Admission control by memory, for one worker's API and console requests.
//!
//! Each request reserves an estimate of its memory before it uses it, from a semaphore that counts
//! bytes. When the budget is used up, requests get a 503, so no load can exhaust the process.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use terse_api::{MAX_PAGE, Target};
use terse_model::{Link, OwnerId};
use terse_protocol::MAX_PAST_VERSIONS;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::timeout,
};

use crate::service::Service;

/// The budget of calls with a key: two of the largest batches, a dozen ordinary ones of a thousand
/// links, or two thousand single creates.
const CALLS: usize = 64 << 20;

/// The budget of calls without a key: over a hundred calls, which can shut out only each other.
const KEYLESS: usize = 4 << 20;

/// The budget of lists: half a dozen pages from three nodes, if all links are of the largest.
const PAGES: usize = 32 << 20;

/// How many pages, statistics and QR codes one owner may have in progress. Owners share a queue if
/// there are more owners than queues.
const OWNER_PERMITS: usize = 2;
const OWNER_QUEUES: usize = 64;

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
    pub(super) calls: Arc<Semaphore>,
    pub(super) keyless: Arc<Semaphore>,
    /// A page's size is unknown until it arrives. So it reserves the worst case, and waits for that
    /// instead of being refused.
    pages: Semaphore,
    /// Permits by owner, so that an owner with many requests waits here and not ahead of others.
    owners: [Semaphore; OWNER_QUEUES],
}

impl Default for MemoryBudget {
    fn default() -> Self {
        let [calls, keyless] = [CALLS, KEYLESS].map(|bytes| Arc::new(Semaphore::new(bytes)));
        let pages = Semaphore::new(PAGES);
        Self { calls, keyless, pages, owners: [const { Semaphore::const_new(OWNER_PERMITS) }; _] }
    }
}

impl MemoryBudget {
    pub(super) fn of(&self, service: &Service<'_>) -> &Arc<Semaphore> {
        if service.has_api_key() { &self.calls } else { &self.keyless }
    }

    pub(super) async fn for_owner(
        &self,
        owner: OwnerId,
    ) -> Result<SemaphorePermit<'_>, Overloaded> {
        let permit = self.owners[owner.0 as usize % OWNER_QUEUES].acquire();
        timeout(PAGE_TIMEOUT, permit).await.ok().and_then(Result::ok).ok_or(Overloaded)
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
    _owner: SemaphorePermit<'a>,
    _bytes: SemaphorePermit<'a>,
}

/// The error for a request that the memory budget has no room for.
pub(super) struct Overloaded;

/// The memory that is reserved for one request. It is released when this is dropped.
pub(super) struct Reservation(OwnedSemaphorePermit);

impl Reservation {
    pub fn has_room(budget: &Semaphore) -> bool {
        budget.available_permits() >= CALL_OVERHEAD
    }

    pub fn for_call(budget: &Arc<Semaphore>) -> Result<Self, Overloaded> {
        Self::take(budget, CALL_OVERHEAD)
    }

    fn take(budget: &Arc<Semaphore>, bytes: usize) -> Result<Self, Overloaded> {
        let permit =
            u32::try_from(bytes).ok().and_then(|n| budget.clone().try_acquire_many_owned(n).ok());
        permit.map(Self).ok_or(Overloaded)
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), Overloaded> {
        if bytes > 0 {
            self.0.merge(Self::take(self.0.semaphore(), bytes)?.0);
        }
        Ok(())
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

        let (needed, held) = (answer.capacity() + CALL_OVERHEAD, self.0.num_permits());
        self.grow(needed.saturating_sub(held))?;
        drop(self.0.split(held.saturating_sub(needed)));
        Ok(Bytes::from_owner(Held { answer, _reservation: self }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_holds_just_its_own_size_until_it_is_dropped() {
        let budget = MemoryBudget::default().calls;
        for (reserved, size) in [(0, 1 << 20), (8 << 20, 1 << 10)] {
            let mut reservation = Reservation::for_call(&budget).ok().unwrap();
            assert!(reservation.grow(reserved).is_ok());
            let answer = reservation.keep_for(vec![0; size]).ok().unwrap();
            assert_eq!(CALLS - budget.available_permits(), size + CALL_OVERHEAD);
            drop(answer);
            assert_eq!(budget.available_permits(), CALLS);
        }
        assert!(Reservation::for_call(&budget).ok().unwrap().keep_for(vec![0; CALLS]).is_err());
    }
}

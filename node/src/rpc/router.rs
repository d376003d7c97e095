//! Answers routers' requests. Semaphores bound the memory and disk work of each kind.

mod budget;
mod clicks;
mod history;
mod meta;
mod reads;
mod rounds;
mod writes;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use futures_util::future::{join_all, try_join_all};
use terse_model::{GroupId, Index, Interval, RouterId};
use terse_protocol::{
    Cursor, ListPart, Phase, Query,
    admin::Page,
    edit::Edit,
    message::{Ack, Digest, FilterReply, Renewal, Request, RpcError},
    status::Status,
};
use terse_runtime::task;
use terse_wire::{Connection, Driver, Incoming, Responder, codec};
use tokio::{
    sync::{Mutex, Semaphore},
    task::JoinSet,
    time::timeout,
};

use self::{budget::Budget, reads::ReadMetrics};
use crate::{replica::range, store::Store};

/// The memory that calls under way may take, as their size plus [`CALL_OVERHEAD`] each.
const MAX_CALL_BYTES: usize = 64 << 20;
const CALL_OVERHEAD: usize = 2048;

/// The jobs of reads that may be in the blocking pool at once: enough to keep a fast disk busy.
const MAX_READERS: usize = 32;

/// The filters, digests and pages that may be built at once. Each reads much of a range.
const MAX_RANGE_WALKS: usize = 2;

/// The lists that may be read at once. They have their own permits, so searches never delay visits.
const MAX_LISTERS: usize = 4;

/// The reads of links' totals that may run at once. Every read of a link through the API makes one,
/// so a flood of those would fill the queue of lists.
const MAX_TOTAL_READERS: usize = 4;

/// The reads of past versions and of the changelog that may run at once.
const MAX_HISTORY_READERS: usize = 8;

/// The lists that may be running or waiting: a second or two of the costliest searches.
const MAX_LISTS: usize = 256;

/// A list that waits this long for a permit is refused, before its router gives up on the node.
const LIST_TIMEOUT: Duration = Duration::from_secs(1);

/// Building a status dials every node, so all requests within this time share one.
const STATUS_FRESH_FOR: Duration = Duration::from_secs(1);

/// The handler of all routers' connections to this node.
pub(crate) struct RouterService {
    store: Arc<Store>,
    call_bytes: Budget,
    is_stopping: AtomicBool,
    readers: Semaphore,
    read_metrics: ReadMetrics,
    range_walks: Semaphore,
    listers: Semaphore,
    total_readers: Semaphore,
    history_readers: Semaphore,
    lists: Semaphore,
    rounds: rounds::Rounds,
    last_status: Mutex<Option<(Instant, Status)>>,
}

impl RouterService {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            call_bytes: Budget::new(MAX_CALL_BYTES),
            is_stopping: AtomicBool::new(false),
            readers: Semaphore::new(MAX_READERS),
            read_metrics: ReadMetrics::default(),
            range_walks: Semaphore::new(MAX_RANGE_WALKS),
            listers: Semaphore::new(MAX_LISTERS),
            total_readers: Semaphore::new(MAX_TOTAL_READERS),
            history_readers: Semaphore::new(MAX_HISTORY_READERS),
            lists: Semaphore::new(MAX_LISTS),
            rounds: Default::default(),
            last_status: Mutex::default(),
        }
    }

    /// Refuses new calls, so that routers go elsewhere, and waits for those in flight.
    pub async fn finish_calls(&self) {
        self.is_stopping.store(true, SeqCst);
        self.call_bytes.drained().await;
    }

    pub async fn serve(self: &Arc<Self>, driver: Driver) {
        let connection = driver.connection();
        let (mut calls, mut registration) = (JoinSet::new(), None);
        let handle = |incoming| match incoming {
            Incoming::Notification(body) => {
                if let Ok(Ack::Feed { router, group, feed_index }) = codec::decode(&body)
                    && let Ok(replica) = self.store.replica(group)
                {
                    replica.publisher.acknowledge(router, feed_index);
                }
            }
            Incoming::Call(body, responder) => {
                while calls.try_join_next().is_some() {}
                let Ok(request) = codec::decode(&body) else { return };
                // Renewals are never shed: they are few, and without them every visit is a read.
                let cost = match request {
                    Request::Renew { router, .. } => {
                        registration.get_or_insert_with(|| {
                            self.store.routers.add(router, connection.remote())
                        });
                        0
                    }
                    _ => body.len() + CALL_OVERHEAD,
                };
                // The reservation comes first, so that a stop either sees it or is seen here.
                let reserved = self.call_bytes.reserve(cost);
                if self.is_stopping.load(SeqCst) {
                    return refuse(&request, responder, RpcError::NotLeader { leader: None });
                }
                let Some(reserved) = reserved else {
                    return refuse(&request, responder, RpcError::Busy);
                };
                let (service, connection) = (self.clone(), connection.clone());
                task::start_in(&mut calls, async move {
                    service.answer(request, &connection, responder).await;
                    drop(reserved);
                });
            }
        };
        driver.run(handle).await;
    }

    /// Rare calls with large futures are boxed, so that the future of each read or write stays small.
    async fn answer(&self, request: Request, connection: &Connection, responder: Responder) {
        match request {
            Request::Read(reads) => responder.reply(&self.read(reads).await),
            Request::Write { range, ops } => responder.reply(&self.write(range, ops).await),
            Request::Renew { router, feed_indexes } => {
                self.rounds.join().await;
                let renew = |(group, feed_index)| self.renew(router, group, feed_index, connection);
                responder.reply(&join_all(feed_indexes.into_iter().map(renew)).await);
            }
            Request::Filter { range, feed_index, max_bytes } => {
                responder.reply(&self.filter(range, feed_index, max_bytes).await);
            }
            Request::Grant { length, size } => {
                let grant = async {
                    let meta = self.store.meta()?;
                    self.store.id_counters.ensure_safe(&self.store, &meta).await?;
                    meta.grant(length, size).await
                };
                responder.reply(&Box::pin(grant).await);
            }
            Request::Locate(position) => responder.reply(&self.store.locate(position)),
            Request::Digest(group) => responder.reply(&Box::pin(self.digest(group)).await),
            Request::List { ranges, query, after, limit, wait_for_leases } => {
                let gather = self.gather(ranges, query, after, limit, wait_for_leases);
                responder.reply(&Box::pin(gather).await);
            }
            Request::ChangeRegistry { request, command, by } => {
                responder.reply(&Box::pin(self.apply_command(request, command, by)).await);
            }
            Request::Registry((digests, from)) => {
                responder.reply(&Box::pin(self.registry(digests, from)).await);
            }
            Request::Audit(before) => responder.reply(&Box::pin(self.audit(before)).await),
            Request::SetRules(changes, by) => {
                let set = async { self.store.meta()?.set_rules(changes, by).await };
                responder.reply(&Box::pin(set).await);
            }
            Request::Rules { after, limit, from } => {
                responder.reply(&Box::pin(self.rules(after, limit, from)).await);
            }
            Request::Clicks((range, batch)) => {
                responder.reply(&Box::pin(self.store_clicks(range, batch)).await);
            }
            Request::ClickChunks { range, batch } => {
                responder.reply(&Box::pin(self.store_click_chunks(range, batch)).await);
            }
            Request::Stats { range, stats_request } => {
                responder.reply(&Box::pin(self.stats(range, stats_request)).await);
            }
            Request::Totals(subjects) => responder.reply(&Box::pin(self.totals(subjects)).await),
            Request::Hottest { range, limit } => {
                responder.reply(&Box::pin(self.hottest(range, limit)).await);
            }
            Request::History((range, request)) => {
                Box::pin(self.answer_history(range, request, responder)).await;
            }
            Request::Status => {
                responder.reply(&Ok::<_, RpcError>(Box::pin(self.status()).await));
            }
            Request::Reinstate(lost) => {
                let edit =
                    async { self.store.meta()?.edit(None, vec![Edit::Reinstate(lost)]).await };
                let edited = Box::pin(edit).await.and_then(|it| it.map_err(|_| RpcError::NotReady));
                responder.reply(&edited.map(drop));
            }
            Request::Catalog => {
                let catalog = self.store.local_catalog.get();
                let is_whole = !matches!(catalog.directory.phase, Phase::Restoring { .. });
                responder.reply(&is_whole.then_some(catalog));
            }
        }
    }

    async fn renew(
        &self,
        router: RouterId,
        group: GroupId,
        feed_index: Option<Index>,
        connection: &Connection,
    ) -> Result<Renewal, RpcError> {
        if group == GroupId::META {
            return self.store.meta()?.renew(router, feed_index, connection).await;
        }
        let range = self.store.range(group)?;
        let (catch_up, leased) = range.replica.renew(router, feed_index, connection).await?;
        Ok(Renewal { catch_up, interval: range.machine.interval(), leased })
    }

    async fn gather(
        &self,
        ranges: Vec<GroupId>,
        query: Query,
        after: Option<Cursor>,
        limit: u32,
        wait_for_leases: bool,
    ) -> Result<ListPart, RpcError> {
        let _slot = self.lists.try_acquire().map_err(|_| RpcError::Busy)?;
        let led = async |id| {
            let range = self.store.range(id)?;
            range.replica.barrier().await.map(|term| (range, term))
        };
        let led = join_all(ranges.into_iter().map(async |id| (id, led(id).await))).await;
        let machine = |(range, _): &(Arc<range::RangeReplica>, _)| range.machine.clone();
        let machines = led.iter().map(|(id, it)| (*id, it.as_ref().map(machine).map_err(|e| *e)));
        let machines = Vec::from_iter(machines);
        let permit =
            timeout(LIST_TIMEOUT, self.listers.acquire()).await.map_err(|_| RpcError::Busy)?;
        let read = move |state: &_| {
            range::gather(state, &machines, &query, after.as_ref(), limit as usize)
        };
        let part = self.store.state.run(read).await.map_err(|error| self.store.fail(error))?;
        drop(permit);
        if wait_for_leases {
            let led = led.iter().filter_map(|(_, led)| led.as_ref().ok());
            try_join_all(led.map(|(range, term)| range.replica.wait_for_leases(*term))).await?;
        }
        Ok(part)
    }

    async fn filter(
        &self,
        range: GroupId,
        feed_index: Index,
        max_bytes: u64,
    ) -> Result<FilterReply, RpcError> {
        let machine = self.store.range(range)?.machine.clone();
        let _permit = self.range_walks.acquire().await;
        self.store.read(move || machine.filter(feed_index, max_bytes)).await
    }

    /// Reads the first items of `interval`, linearizably.
    pub async fn page(&self, range: GroupId, interval: Interval) -> Result<Page, RpcError> {
        let range = self.store.range(range)?;
        range.read_barrier().await?;
        let _permit = self.range_walks.acquire().await;
        self.store.read(move || range.machine.page(interval)).await
    }

    async fn digest(&self, group: GroupId) -> Result<Digest, RpcError> {
        let replica = self.store.replica(group)?;
        replica.raft.last_entry().ok_or(RpcError::NotReady)?;
        let _permit = self.range_walks.acquire().await;
        let (index, hash) = replica.raft.digest().await.map_err(|error| self.store.fail(error))?;
        Ok(Digest { index: Index(index), hash })
    }

    async fn status(&self) -> Status {
        let mut last = self.last_status.lock().await;
        if let Some((_, status)) = last.as_ref().filter(|(at, _)| at.elapsed() < STATUS_FRESH_FOR) {
            return status.clone();
        }
        let client = self.store.admin_client();
        // Grants of IDs do not raise the epoch, so only the meta group's nodes know of the latest.
        client.refresh().await;
        let status = terse_admin::status(&client).await;
        last.insert((Instant::now(), status)).1.clone()
    }
}

/// Replies with `error`, in the shape that the reply to `request` has.
fn refuse(request: &Request, responder: Responder, error: RpcError) {
    let refused = Err::<(), _>(error);
    match request {
        Request::Read(reads) => responder.reply(&vec![refused; reads.len()]),
        Request::Totals(subjects) => responder.reply(&vec![refused; subjects.len()]),
        Request::Renew { feed_indexes, .. } => responder.reply(&vec![refused; feed_indexes.len()]),
        Request::Catalog => responder.reply(&None::<()>),
        _ => responder.reply(&refused),
    }
}

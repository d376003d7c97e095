//! Takes routers' clicks, and answers their questions about them.

use std::collections::BTreeMap;

use terse_admin::wall_clock;
use terse_model::{GroupId, Interval, Key};
use terse_protocol::{
    clicks::{Batch, StatsReply, StatsRequest, Subject},
    message::RpcError,
    upgrade,
};
use terse_raft::StateSnapshot;
use tokio::time::timeout;

use super::{LIST_TIMEOUT, RouterService};
use crate::{
    replica::{ReadError, clicks, range::Command},
    store::Store,
    upgrade::inbox::Schedule,
};

/// This many keys fit in a message, however long they are.
const MAX_HOTTEST: u32 = 100_000;

impl RouterService {
    pub(super) async fn store_clicks(
        &self,
        range: GroupId,
        batch: Batch,
    ) -> Result<Interval, RpcError> {
        self.store.range(range)?.propose(Command::Clicks((batch, wall_clock()))).await
    }

    pub(super) async fn store_click_chunks(
        &self,
        range: GroupId,
        batch: upgrade::clicks::Batch,
    ) -> Result<Interval, RpcError> {
        let schedule = Schedule::new(wall_clock(), self.store.settings.clicks.rollup_every);
        self.store
            .range(range)?
            .propose(Command::ClickChunks { batch: Some(batch), schedule })
            .await
    }

    /// Runs `read` under the limits for lists, so that statistics never delay visits.
    async fn run_listing<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> Result<T, ReadError> + Send + 'static,
    ) -> Result<T, RpcError> {
        let _slot = self.lists.try_acquire().map_err(|_| RpcError::Busy)?;
        let _permit =
            timeout(LIST_TIMEOUT, self.listers.acquire()).await.map_err(|_| RpcError::Busy)?;
        self.store.read(read).await
    }

    pub(super) async fn stats(
        &self,
        range: GroupId,
        stats_request: StatsRequest,
    ) -> Result<StatsReply, RpcError> {
        let range = self.store.range(range)?;
        range.read_barrier().await?;
        let kept = self.store.settings.clicks.retention(wall_clock());
        let position = stats_request.subject.position();
        let stats =
            move |view: &StateSnapshot, owned| clicks::stats(view, owned, &stats_request, kept);
        self.run_listing(move || range.machine.read_snapshot(position, stats)).await
    }

    pub(super) async fn totals(
        &self,
        subjects: Vec<(GroupId, Subject)>,
    ) -> Vec<Result<u64, RpcError>> {
        let (store, count) = (self.store.clone(), subjects.len());
        let Ok(_permit) = timeout(LIST_TIMEOUT, self.total_readers.acquire()).await else {
            return vec![Err(RpcError::Busy); count];
        };
        let totals =
            self.store.read(move || Ok::<_, ReadError>(read_totals(&store, &subjects))).await;
        totals.unwrap_or_else(|error| vec![Err(error); count])
    }

    pub(super) async fn hottest(
        &self,
        range: GroupId,
        limit: u32,
    ) -> Result<Vec<(u64, Key)>, RpcError> {
        let machine = self.store.range(range)?.machine.clone();
        let (first, limit) = (machine.interval().first, limit.min(MAX_HOTTEST) as usize);
        let hottest = move |view: &StateSnapshot, owned| clicks::hottest(view, owned, limit);
        self.run_listing(move || machine.read_snapshot(first, hottest)).await
    }
}

/// Reads the subjects of each range together. It blocks.
fn read_totals(store: &Store, subjects: &[(GroupId, Subject)]) -> Vec<Result<u64, RpcError>> {
    let mut by_range = BTreeMap::<_, Vec<_>>::new();
    for (place, (range, subject)) in subjects.iter().enumerate() {
        by_range.entry(*range).or_default().push((place, subject));
    }
    let mut totals = vec![Err(RpcError::NotOwned); subjects.len()];
    for (range, wanted) in by_range {
        let read = |view: &StateSnapshot, owned: Interval| {
            let (places, subjects): (Vec<usize>, Vec<_>) =
                wanted.iter().copied().filter(|(_, it)| owned.contains(it.position())).unzip();
            Ok(places.into_iter().zip(clicks::totals(view, owned, &subjects)?))
        };
        let read = store.range(range).and_then(|range| {
            let first = range.machine.interval().first;
            range.machine.read_snapshot(first, read).map_err(|error| store.fail(error))
        });
        match read {
            Ok(read) => read.for_each(|(place, total)| totals[place] = Ok(total)),
            Err(error) => wanted.iter().for_each(|(place, _)| totals[*place] = Err(error)),
        }
    }
    totals
}

//! Answers requests about the past, from routers and from backups.

use serde::{Serialize, de::DeserializeOwned};
use terse_model::{GroupId, Interval, Key, Position};
use terse_protocol::{
    Item, OperationId, Record, VersionId,
    changelog::{HistoryRequest, LinkChange, LogPage, LogQuery, Touched},
    message::RpcError,
};
use terse_raft::{Error, StateRead, StateSnapshot};
use terse_wire::{Responder, codec};
use tokio::time::timeout;

use super::{LIST_TIMEOUT, RouterService};
use crate::{
    clicks::rollups,
    history::{changelog::Reader, versions},
    storage::{history_keys::Log, keys},
};

/// A reply to many keys ends once it has this size.
const REPLY_BYTES: usize = 2 << 20;

/// This many keys are read at once, and add at most 1.5 MiB of links to a reply.
const KEYS_AT_ONCE: usize = 64;

impl RouterService {
    pub async fn answer_history(
        &self,
        range: GroupId,
        request: HistoryRequest,
        responder: Responder,
    ) {
        match request {
            HistoryRequest::History(key) => {
                let position = key.position();
                let read = self.read_past(range, position, move |view, _| history(view, &key));
                responder.reply(&read.await);
            }
            HistoryRequest::Versions(wanted) => {
                let position = |id: &VersionId| id.key.position();
                let read =
                    self.read_each(range, wanted, position, |view, ids| versions::find(view, ids));
                responder.reply(&read.await);
            }
            HistoryRequest::Current(wanted) => {
                let read = self.read_each(range, wanted, Touched::position, |view, touched| {
                    touched.iter().map(|touched| current(view, touched)).collect()
                });
                responder.reply(&read.await);
            }
            HistoryRequest::Changes(query, filter) => {
                let wanted = move |change: &LinkChange| filter.matches(change);
                let read = self.read_log(range, Log::Links, query, filter.operation, wanted);
                responder.reply(&read.await);
            }
            HistoryRequest::Touched(query) => {
                let read = self.read_log(range, Log::Touched, query, None, |_: &Touched| true);
                responder.reply(&read.await);
            }
        }
    }

    /// Runs `read` on a linearizable snapshot in which the range holds `position`.
    async fn read_past<T: Send + 'static>(
        &self,
        range: GroupId,
        position: Position,
        read: impl FnOnce(&StateSnapshot<'_>, Interval) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, RpcError> {
        let range = self.store.range(range)?;
        range.read_barrier().await?;
        let permit = timeout(LIST_TIMEOUT, self.history_readers.acquire()).await;
        let _permit = permit.map_err(|_| RpcError::Busy)?;
        self.store.read(move || range.machine.read_snapshot(position, read)).await
    }

    /// Returns an answer to each of the first of `wanted`, until the reply is large.
    async fn read_each<W: Send + 'static, T: Serialize + Send + 'static>(
        &self,
        range: GroupId,
        wanted: Vec<W>,
        position: fn(&W) -> Position,
        read: fn(&StateSnapshot<'_>, &[W]) -> Result<Vec<T>, Error>,
    ) -> Result<Vec<T>, RpcError> {
        let positions = || wanted.iter().map(position);
        let Some((first, last)) = positions().min().zip(positions().max()) else {
            return Ok(Vec::new());
        };
        let read_all = move |view: &StateSnapshot<'_>, owned: Interval| {
            if !owned.covers(Interval { first, last }) {
                return Ok(Err(RpcError::NotOwned));
            }
            let (mut answers, mut bytes) = (Vec::with_capacity(wanted.len()), 0);
            for part in wanted.chunks(KEYS_AT_ONCE) {
                for answer in read(view, part)? {
                    bytes += codec::size(&answer);
                    answers.push(answer);
                    if bytes >= REPLY_BYTES {
                        return Ok(Ok(answers));
                    }
                }
            }
            Ok(Ok(answers))
        };
        self.read_past(range, first, read_all).await?
    }

    async fn read_log<T: DeserializeOwned + Send + 'static>(
        &self,
        id: GroupId,
        log: Log,
        query: LogQuery,
        operation: Option<OperationId>,
        wanted: impl Fn(&T) -> bool + Send + 'static,
    ) -> Result<LogPage<T>, RpcError> {
        let range = self.store.range(id)?;
        range.read_barrier().await?;
        range.close(query.close).await?;
        // The clock is read before the snapshot is taken, which thus holds all that it has closed.
        let summary = range.machine.summary();
        let (closed, first) = (summary.clock.closed, summary.interval.first);
        let read = move |state: &StateSnapshot<'_>, interval| {
            Reader { state, log, interval, closed }.read(query, operation, wanted)
        };
        let permit = timeout(LIST_TIMEOUT, self.history_readers.acquire()).await;
        let _permit = permit.map_err(|_| RpcError::Busy)?;
        self.store.read(move || range.machine.read_snapshot(first, read)).await
    }
}

fn history(view: &StateSnapshot<'_>, key: &Key) -> Result<Vec<Record>, Error> {
    let Some(current) = view.get::<Record>(&keys::link(key.position(), key))? else {
        return Ok(Vec::new());
    };
    let past = versions::before(view, key, &current)?;
    Ok([current].into_iter().chain(past.into_iter().rev()).collect())
}

fn current(view: &StateSnapshot<'_>, touched: &Touched) -> Result<Vec<Item>, Error> {
    Ok(match touched {
        Touched::Record(key) => {
            let record = view.get(&keys::link(key.position(), key))?;
            Vec::from_iter(record.map(|record| Item::Record(key.clone(), record)))
        }
        Touched::AuxRecord(id) => {
            Vec::from_iter(view.get(&keys::aux(*id))?.map(|aux| Item::AuxRecord(*id, aux)))
        }
        Touched::Rollups(subject, first) => {
            let rollups = rollups::since(view, subject, *first)?;
            rollups.into_iter().map(|rollup| Item::Rollup(subject.clone(), rollup)).collect()
        }
    })
}

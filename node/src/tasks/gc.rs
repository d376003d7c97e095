//! Garbage collection of expired links, past versions and aux records. A range's leader finds them
//! in the index, and removes them by compare-and-swap through the log. So replicas agree, and an
//! item that was changed meanwhile stays.

use std::collections::BTreeMap;

use futures_util::{TryFutureExt, future::join_all};
use terse_admin::wall_clock;
use terse_model::{Format, RequestId, WallTime};
use terse_protocol::{
    Action, Actor, Author, AuxRecord, Body, CompareAndSwap, Op, Outcome, PastVersion, Record,
    VersionId, Write,
};
use terse_raft::{Error, KeyRange, State};
use terse_runtime::task::idle;
use tokio::time::sleep;

use crate::{
    storage::{
        history_keys,
        index::{self, IndexedItem},
        keys,
    },
    store::Store,
};

/// One batch is in flight at a time, so garbage collection never crowds out users' writes.
const BATCH_ENTRIES: usize = 2048;

pub(crate) async fn run_gc(store: &Store) -> Result<(), Error> {
    loop {
        idle(sleep(store.settings.cleanup_pause())).await;
        let now = wall_clock();
        clear(store, index::aux_ended_before(now), now).await?;
        if let Some(cutoff) = store.settings.keep_expired.map(|keep| now - keep) {
            clear(store, index::links_ended_before(cutoff), cutoff).await?;
        }
    }
}

/// Removes the items in a span of the index that ended before `cutoff`.
pub(super) async fn clear(
    store: &Store,
    mut rest: KeyRange,
    cutoff: WallTime,
) -> Result<(), Error> {
    let keeps_history = store.local_catalog.get().directory.version >= Format(2);
    let author = keeps_history.then_some(Author { actor: Actor::Expiry, operation: None });
    while !rest.is_empty() {
        let ranges = store.led_ranges();
        let led: Vec<_> =
            ranges.iter().map(|(id, range)| (*id, range.machine.interval())).collect();
        if led.is_empty() {
            break;
        }
        let find = move |state: &State| {
            let (mut ops, mut stale) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
            for entry in index::take(state, &mut rest, BATCH_ENTRIES)? {
                let item = IndexedItem::of(&entry)?;
                let position = item.position();
                let owner = led.iter().find(|(_, interval)| interval.contains(position));
                let Some((range, _)) = owner else { continue };
                match removal(state, item, cutoff, author)? {
                    Some(op) => ops.entry(*range).or_default().push(op),
                    None => stale.push(entry),
                }
            }
            // Stale entries would otherwise be read again in every round.
            if !stale.is_empty() {
                state.discard(&stale)?;
            }
            Ok((ops, rest))
        };
        let ops;
        (ops, rest) = store.state.run(find).await?;
        let writes = ops.into_iter().map(|(range, ops)| {
            let kinds = Vec::from_iter(ops.iter().map(kind_of));
            ranges[&range].write(ops).map_ok(|outcomes| outcomes.into_iter().zip(kinds))
        });
        // An item whose removal is refused is found again in the next round.
        for (outcome, kind) in join_all(writes).await.into_iter().flatten().flatten() {
            if matches!(outcome, Outcome::Done(_) | Outcome::AuxRecord(None)) {
                metrics::counter!("terse_cleaned_total", "kind" => kind).increment(1);
            }
        }
    }
    Ok(())
}

fn kind_of(op: &Op) -> &'static str {
    match op {
        Op::Write(Write { action: Action::Forget(_), .. }) => "version",
        Op::Write(_) => "link",
        Op::CompareAndSwap(_) => "note",
    }
}

/// Returns the operation that removes `item`, or `None` unless it really expired before `cutoff`.
fn removal(
    state: &State,
    item: IndexedItem,
    cutoff: WallTime,
    author: Option<Author>,
) -> Result<Option<Op>, Error> {
    let has_ended = |end: Option<WallTime>| end.is_some_and(|end| end < cutoff);
    let write = |key, action| {
        let request = RequestId(rand::random());
        Op::Write(Write { author, key, request, action, queue_for_scanner: false })
    };
    Ok(match item {
        IndexedItem::PastVersion(VersionId { key, version }) => {
            let past = state.get::<PastVersion>(&history_keys::past(&key, version))?;
            let is_due = has_ended(past.map(|past| past.replaced_at));
            is_due.then(|| write(key, Action::Forget(version)))
        }
        IndexedItem::AuxRecord(id) => {
            let stored = state.get::<AuxRecord>(&keys::aux(id))?;
            let expired = stored.filter(|it| has_ended(it.until));
            let remove = |writer| CompareAndSwap { id, expected: Some(writer), aux_record: None };
            expired.map(|it| Op::CompareAndSwap(remove(it.written_by).into()))
        }
        IndexedItem::Link(key) => {
            let record = state.get::<Record>(&keys::link(key.position(), &key))?;
            record.and_then(|record| {
                let link = record.link().filter(|link| has_ended(index::end_of(link)))?;
                let body = Body::tombstone(link, wall_clock());
                Some(write(key, Action::Replace { expected: record.version, body }))
            })
        }
    })
}

#[cfg(test)]
mod tests {
    use terse_protocol::{AuxBody, AuxId, Claim};
    use terse_wire::codec;

    use super::*;

    #[test]
    fn an_aux_record_is_removed_only_after_its_own_time() {
        let data_dir = tempfile::TempDir::new().unwrap();
        terse_raft::Storage::create(data_dir.path()).unwrap();
        let state = terse_raft::Storage::open(data_dir.path(), 64 << 20, 2).unwrap().state;
        let (id, writer) = (AuxId::of_claim(7), RequestId(8));
        let body = AuxBody::Claim(Claim { fingerprint: [0; 16], intent: None });
        let aux_record = |until| AuxRecord {
            written_by: writer,
            until: Some(WallTime(until)),
            body: body.clone(),
        };
        // The entry at 10 is left over from a record that has since been replaced.
        let entries = [10, 20].into_iter().flat_map(|until| index::of_aux(id, &aux_record(until)));
        let records = entries.map(|entry| (entry, Vec::new()));
        let records = records.chain([(keys::aux(id), codec::encode(&aux_record(20)))]);
        state.store(records.collect(), Vec::new()).unwrap();

        let due = |now| {
            let entries = index::take(&state, &mut index::aux_ended_before(WallTime(now)), 9);
            let op = |entry: Vec<u8>| {
                removal(&state, IndexedItem::of(&entry).unwrap(), WallTime(now), None)
            };
            entries.unwrap().into_iter().map(|entry| op(entry).unwrap()).collect::<Vec<_>>()
        };
        let swap = Some(Op::CompareAndSwap(
            CompareAndSwap { id, expected: Some(writer), aux_record: None }.into(),
        ));
        assert_eq!([due(10), due(20), due(21)], [vec![], vec![None], vec![swap.clone(), swap]]);
    }
}

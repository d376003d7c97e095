//! Applies writes to links and auxiliary records, and keeps the history of the links.

use terse_model::{Key, Version, WallTime};
use terse_protocol::{
    Action, Attribution, AuxBody, AuxId, AuxKind, AuxRecord, CompareAndSwap, Effect,
    MAX_PAST_VERSIONS, Op, Outcome, PastVersion, Record, Verb, VersionId, Write,
    changelog::{LinkChange, Touched},
    clicks::{Incarnation, Subject},
    lease::Change,
};
use terse_raft::{Error, StateRead};
use terse_wire::planted;

use super::execution::Execution;
use crate::{history::versions, storage::keys};

impl Execution<'_, '_> {
    /// Applies `ops` in order. Their records are read in one call, so that RocksDB looks up each
    /// file's filter once for many keys.
    pub(super) fn apply_ops(&mut self, ops: Vec<Op>) -> Result<Vec<Outcome>, Error> {
        let stored_key = |op: &Op| match op {
            Op::Write(Write { key, .. }) => Some(keys::link(key.position(), key)),
            Op::CompareAndSwap(_) => None,
        };
        let stored_keys = Vec::from_iter(ops.iter().filter_map(stored_key));
        let records = self.batch.get_many(&stored_keys)?;
        let mut read = stored_keys.into_iter().zip(records);
        let outcomes = ops.into_iter().map(|op| {
            let is_owned = self.summary.interval.contains(op.position());
            match op {
                Op::Write(write) => match read.next().expect("each write's link was read") {
                    (stored_key, prefetched) if is_owned => {
                        self.write(write, stored_key, prefetched)
                    }
                    _ => Ok(Outcome::NotOwned),
                },
                Op::CompareAndSwap(swap) if is_owned => self.swap(*swap),
                Op::CompareAndSwap(_) => Ok(Outcome::NotOwned),
            }
        });
        outcomes.collect()
    }

    /// Applies one write. `prefetched` is its record as `apply_ops` read it, which an earlier op in
    /// the same entry may have replaced since.
    fn write(
        &mut self,
        Write { author, key, request, mut action, queue_for_scanner }: Write,
        stored_key: Vec<u8>,
        prefetched: Option<Record>,
    ) -> Result<Outcome, Error> {
        let former = self.batch.get_again(&stored_key, prefetched)?;
        if let (Action::Forget(last), Some(current)) = (&action, &former) {
            self.forget(&key, current, *last)?;
            return Ok(Outcome::Done(current.version));
        }
        let mut found = former.clone();
        if planted::is_on("retry-applied-twice")
            && let (Action::Replace { expected, .. }, Some(found)) = (&mut action, &mut found)
            && found.changed_by.take_if(|by| *by == request).is_some()
        {
            *expected = found.version;
        }
        let (verb, author) = (action.verb(former.as_ref()), author.unwrap_or_default());
        let creator = action.creator(author.actor, former.as_ref());
        match action.effect(request, found) {
            Effect::Keep(outcome) => Ok(outcome),
            Effect::UseVisit(record) => {
                self.store(&key, stored_key, former.as_ref(), &record);
                self.changelog.touched.push(Touched::Record(key.clone()));
                // This lets routers answer all later visits to the used-up link from their caches.
                self.changes
                    .extend((record.visits_left() == Some(0)).then_some(Change::Replaced(key)));
                Ok(Outcome::Done(record.version))
            }
            Effect::Store(mut record) => {
                if self.summary.clock.is_started() {
                    let verb = verb.unwrap_or_else(|| Verb::of_change(former.as_ref(), &record));
                    let attribution = Attribution { verb, at: self.summary.clock.wall, author };
                    record.attribute(attribution, creator, former.as_ref());
                    self.log_change(&key, attribution, &former, &record);
                }
                self.count_write(&key, former.as_ref(), &record);
                self.store(&key, stored_key, former.as_ref(), &record);
                if queue_for_scanner {
                    let body = AuxBody::Scan { key: key.clone(), due: WallTime(0) };
                    let scan = AuxRecord { written_by: request, until: None, body };
                    self.replace_aux(AuxId::of_link(AuxKind::Scan, &key), Some(&scan))?;
                }
                if let Some(former) = former {
                    self.retire(&key, former, &record)?;
                    self.changes.push(Change::Replaced(key));
                }
                Ok(Outcome::Done(record.version))
            }
        }
    }

    fn log_change(
        &mut self,
        key: &Key,
        Attribution { verb, author, .. }: Attribution,
        former: &Option<Record>,
        record: &Record,
    ) {
        self.changelog.links.push(LinkChange {
            id: VersionId { key: key.clone(), version: record.version },
            verb,
            author,
            owner_before: former.as_ref().and_then(Record::link).map(|link| link.owner),
            owner: record.owner(),
            is_deletion: record.link().is_none(),
        });
    }

    /// Keeps the record that `current` has replaced, unless the link is to have no history.
    fn retire(&mut self, key: &Key, former: Record, current: &Record) -> Result<(), Error> {
        if current.is_erased() {
            self.forget(key, current, former.version)?;
            // Reports quote destinations.
            self.replace_aux(AuxId::of_link(AuxKind::Report, key), None)?;
        }
        if current.is_erased() || !self.summary.clock.is_started() {
            return self.erase_clicks(key, current, &[former]);
        }
        let too_old = former.version.0.saturating_sub(MAX_PAST_VERSIONS);
        self.store_past(key, &PastVersion::new(former, current));
        if too_old > 0 { self.forget(key, current, Version(too_old)) } else { Ok(()) }
    }

    /// Removes the past versions up to `last`.
    fn forget(&mut self, key: &Key, current: &Record, last: Version) -> Result<(), Error> {
        let doomed = versions::through(self.batch, key, current.version, last)?;
        doomed.iter().for_each(|past| self.remove_past(key, past));
        self.erase_clicks(key, current, &Vec::from_iter(doomed.into_iter().map(|it| it.record)))
    }

    /// Erases the clicks of the links in `removed` that no kept version can bring back.
    fn erase_clicks(
        &mut self,
        key: &Key,
        current: &Record,
        removed: &[Record],
    ) -> Result<(), Error> {
        let mut gone = Vec::from_iter(removed.iter().filter_map(Incarnation::of_link));
        gone.sort_unstable();
        gone.dedup();
        for incarnation in gone {
            if !versions::has_incarnation(self.batch, key, current, incarnation)? {
                let (subject, range) =
                    (Subject::Link(key.clone(), incarnation), self.summary.interval);
                self.rollups(&subject).erase(range)?;
            }
        }
        Ok(())
    }

    fn swap(
        &mut self,
        CompareAndSwap { id, expected, aux_record }: CompareAndSwap,
    ) -> Result<Outcome, Error> {
        let found: Option<AuxRecord> = self.batch.get(&keys::aux(id))?;
        if found.as_ref().map(|found| found.written_by) != expected {
            return Ok(Outcome::AuxRecord(found.map(Box::new)));
        }
        self.change_aux(id, found.as_ref(), aux_record.as_ref());
        Ok(Outcome::AuxRecord(aux_record.map(Box::new)))
    }

    fn replace_aux(&mut self, id: AuxId, aux_record: Option<&AuxRecord>) -> Result<(), Error> {
        let former = self.batch.get(&keys::aux(id))?;
        self.change_aux(id, former.as_ref(), aux_record);
        Ok(())
    }

    fn change_aux(&mut self, id: AuxId, former: Option<&AuxRecord>, new: Option<&AuxRecord>) {
        self.store_aux(id, former, new);
        let is_backed_up = match id.kind {
            AuxKind::Claim => new.is_some(),
            AuxKind::Report | AuxKind::Scan => former.or(new).is_some(),
            AuxKind::Webhook(()) | AuxKind::Session(()) | AuxKind::KeyUse(()) => false,
        };
        if is_backed_up {
            self.changelog.touched.push(Touched::AuxRecord(id));
        }
    }
}

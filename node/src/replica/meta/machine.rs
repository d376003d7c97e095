//! The meta group's state machine. Everything here blocks.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use terse_format::{Field, Format, Variant};
use terse_model::{GroupId, Index, Length, RuleChange};
use terse_protocol::{
    BackedUpCatalog, Catalog, ColdStart, Epoch,
    audit::{AuditEntry, AuditedChange, Signature},
    edit::{self, Edit},
    lease::Change,
};
use terse_raft::{Batch, Committed, Error, KeyRange, Reply, State};
use terse_wire::codec;

use super::{audit, rules};
use crate::{
    replica::publisher::Publisher,
    storage::{
        ids, keys,
        registry::{self, StoredRegistry},
    },
};

/// The payload of an entry in the meta group's Raft log.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Grants IDs, and replies with an `Option<Block>`. A retry harmlessly wastes the first block.
    Grant { length: Length, size: u64 },
    /// Replies with a `Result<(), EditError>`.
    Edit { expected: Option<Epoch>, edits: Vec<Edit> },
    /// Replies with a `Result<RuleCounts, TooManyRules>`.
    SetRules(Vec<RuleChange>, #[serde(with = "Field::<2>")] Option<Signature>),
    /// Resumes the counters, and adopts what is later in a node's copy of the catalog. A node is
    /// ahead if all the group's replicas were rolled back further than it was. Replies with `()`.
    #[serde(with = "Variant::<2>")]
    Adopt((Box<Catalog>, ColdStart)),
}

impl Command {
    fn signature(&self) -> Option<Signature> {
        match self {
            Self::SetRules(_, by) => *by,
            Self::Edit { edits, .. } => edits.iter().find_map(|edit| match edit {
                Edit::ChangeRegistry { by, .. } => *by,
                _ => None,
            }),
            _ => None,
        }
    }
}

/// The meta group's last feed index and its number of rules, stored with the applied index.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub last_change: Index,
    pub rules: u64,
    /// The entry that last changed the rules, since the cluster's version became 2.
    #[serde(with = "Field::<2>")]
    pub last_rule_change: Index,
    /// The number of audit entries that there have been.
    #[serde(with = "Field::<2>")]
    pub audit_entries: u64,
}

/// The applied state, which is `None` while the replica is empty.
type Current = Option<(Summary, Arc<Catalog>)>;

/// The meta group's state machine, which keeps the catalog in memory.
pub(super) struct Machine {
    pub state: Arc<State>,
    pub publisher: Arc<Publisher>,
    current: Mutex<Current>,
}

/// Returns the stored keys and values of a replica that begins with `catalog`.
pub(crate) fn records(catalog: &Catalog) -> Vec<(Vec<u8>, Vec<u8>)> {
    let BackedUpCatalog { cipher_key, counters, registry } = &catalog.backed_up;
    let mut records = vec![
        (keys::COUNTERS.to_vec(), codec::encode(&(cipher_key, counters))),
        (keys::DIRECTORY.to_vec(), codec::encode(&catalog.directory)),
        (keys::REGISTRY.to_vec(), codec::encode(registry)),
    ];
    records.extend(registry::to_store(StoredRegistry::META.records(registry, None)));
    records
}

fn read(state: &State) -> Result<Current, Error> {
    let (Some(_), summary) = state.summary(ids::raft_group(GroupId::META))? else {
        return Ok(None);
    };
    let gone = || Error::Damaged("the catalog is gone");
    let directory = state.get(keys::DIRECTORY)?.ok_or_else(gone)?;
    let (cipher_key, counters) = state.get(keys::COUNTERS)?.ok_or_else(gone)?;
    let registry =
        StoredRegistry::META.read(state, state.get(keys::REGISTRY)?.ok_or_else(gone)?)?;
    let backed_up = BackedUpCatalog { cipher_key, counters, registry };
    Ok(Some((summary, Arc::new(Catalog { directory, backed_up }))))
}

fn last_change(current: &Current) -> Index {
    current.as_ref().map_or(Index(0), |(summary, _)| summary.last_change)
}

impl Machine {
    pub fn load(state: Arc<State>) -> Result<Self, Error> {
        let current = read(&state)?;
        let publisher = Arc::new(Publisher::new(GroupId::META, last_change(&current)));
        Ok(Self { state, publisher, current: Mutex::new(current) })
    }

    pub fn current(&self) -> Current {
        self.current.lock().clone()
    }
}

fn execute(
    catalog: &mut Catalog,
    summary: &mut Summary,
    batch: &mut Batch<'_>,
    command: Command,
) -> Result<(Reply, Vec<Change>), Error> {
    Ok(match command {
        Command::Grant { length, size } => {
            let counters = &mut catalog.backed_up.counters;
            let block = counters.grant(length, size);
            // The feed gets the whole run of granted IDs that contains this block, because format 1
            // can express only runs that begin at ID 0.
            let interval = block.and_then(|block| counters.granted(length).find(block.start));
            let change = interval.map(|interval| Change::granted(length, interval));
            (Box::new(block), change.into_iter().collect())
        }
        Command::Edit { expected, edits } => {
            let changes = edit::apply(catalog, expected, edits);
            (Box::new(changes.clone().map(drop)), changes.unwrap_or_default())
        }
        Command::SetRules(wanted, _) => {
            let (counts, changes) = rules::set(batch, &mut summary.rules, wanted)?;
            (Box::new(counts), changes)
        }
        Command::Adopt((mut later, start)) => {
            let before = catalog.clone();
            // The leader has had the copy's registry adopted already.
            later.backed_up.registry = before.backed_up.registry.clone();
            // Either set of counters may have advanced further in the history that was lost.
            catalog.backed_up.counters.resume(start);
            later.backed_up.counters.resume_copy(start);
            catalog.merge(*later);
            catalog.directory.epoch.count += 1;
            (Box::new(()), edit::differences(&before, catalog))
        }
    })
}

impl terse_raft::Machine for Machine {
    fn apply(&self, commands: Vec<Committed>, mut batch: Batch<'_>) -> Result<Vec<Reply>, Error> {
        let (mut summary, before) =
            self.current().ok_or(Error::Damaged("an empty replica was given entries"))?;
        let (mut catalog, mut replies, mut feed) = (before.clone(), Vec::new(), Vec::new());
        for Committed { index, command } in commands {
            let jumps = catalog.backed_up.counters.jumps();
            let (edited, command) = (Arc::make_mut(&mut catalog), codec::decode(&command)?);
            let (by, registry) = (Command::signature(&command), edited.backed_up.registry.clone());
            let (reply, changes) = execute(edited, &mut summary, &mut batch, command)?;
            replies.push(reply);
            if let Some(by) = by {
                for change in AuditedChange::all_of(&changes, &registry) {
                    audit::append(
                        &mut batch,
                        &mut summary.audit_entries,
                        &AuditEntry { by, change },
                    );
                }
            }
            let counters = &catalog.backed_up.counters;
            if counters.jumps() != jumps {
                let starts = Length::ALL.map(|length| counters.next(length).0.to_string());
                tracing::info!(starts = %starts.join(","), "the counters of IDs have jumped");
            }
            let has_rule = changes.iter().any(|change| matches!(change, Change::RuleChanged(_)));
            if has_rule && catalog.directory.version >= Format(2) {
                summary.last_rule_change = Index(index);
            }
            if !changes.is_empty() {
                summary.last_change = Index(index);
                feed.push((Index(index), changes));
            }
        }
        assert!(catalog.directory.epoch >= before.directory.epoch, "the epoch went back");
        assert!(summary.last_change.0 <= batch.last_index(), "the feed is ahead of the log");
        if catalog.directory.epoch != before.directory.epoch {
            batch.put(keys::DIRECTORY.to_vec(), &catalog.directory);
        }
        let BackedUpCatalog { cipher_key, counters, registry } = &catalog.backed_up;
        assert!(*cipher_key == before.backed_up.cipher_key, "the cipher key changed");
        if *counters != before.backed_up.counters {
            batch.put(keys::COUNTERS.to_vec(), &(cipher_key, counters));
        }
        if *registry != before.backed_up.registry {
            batch.put(keys::REGISTRY.to_vec(), registry);
            let records = StoredRegistry::META.records(registry, Some(&before.backed_up.registry));
            records.into_iter().for_each(|(key, value)| batch.write(key, value));
        }
        batch.commit(&summary)?;
        *self.current.lock() = Some((summary, catalog));
        feed.into_iter().for_each(|(index, changes)| self.publisher.publish(index, changes));
        Ok(replies)
    }

    fn key_ranges(&self, _: &[u8]) -> Result<Vec<KeyRange>, Error> {
        Ok(keys::meta_spans())
    }

    fn admits(&self, _: &[u8]) -> bool {
        true
    }

    fn install(&self, replace: &dyn Fn() -> Result<(), Error>) -> Result<(), Error> {
        replace()?;
        let current = read(&self.state)?;
        let last_change = last_change(&current);
        *self.current.lock() = current;
        self.publisher.restart(last_change);
        Ok(())
    }
}

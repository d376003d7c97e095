//! The meta group's record of who has changed keys, owners, domains and rules.
//!
//! Its entries are derived from the changes themselves, in the same log entry. So none is missing,
//! whichever router or command made the change.

use serde::{Deserialize, Serialize};
use terse_model::{
    Registry, RuleChange, WallTime,
    registry::{Entry, RegistryChange},
};

use crate::{Actor, lease::Change};

/// The number of entries that are kept. Replicas must agree on it, so it is part of the format.
pub const MAX_AUDIT_ENTRIES: u64 = 1_000_000;

/// A longer list of rules becomes several entries.
const RULES_PER_ENTRY: usize = 100;

/// A signature says who asked for a change, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub actor: Actor,
    pub at: WallTime,
}

/// An audit entry is one recorded change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub by: Signature,
    pub change: AuditedChange,
}

/// An audited change is to a key, an owner or a domain, or to some rules.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AuditedChange {
    Added(Entry),
    Edited { from: Entry, to: Entry },
    Removed(Entry),
    Rules(Vec<RuleChange>),
}

impl AuditedChange {
    /// Returns what to record of one command's `changes`, which were made to the registry `before`.
    pub fn all_of(changes: &[Change], before: &Registry) -> Vec<Self> {
        let (mut audited, mut rules) = (Vec::new(), Vec::new());
        for change in changes {
            match change {
                Change::RuleChanged(rule) => rules.push(rule.clone()),
                Change::RegistryUpdated(update) => {
                    audited.extend(update.changes.iter().filter_map(|it| Self::of(it, before)));
                }
                _ => {}
            }
        }
        audited.extend(rules.chunks(RULES_PER_ENTRY).map(|rules| Self::Rules(rules.into())));
        audited
    }

    fn of(change: &RegistryChange, before: &Registry) -> Option<Self> {
        let entry @ (Entry::Key(_) | Entry::Owner(_) | Entry::Domain(_)) = change.entry().clone()
        else {
            return None;
        };
        match (change, before.counterpart(&entry)) {
            (RegistryChange::Remove(_), _) => Some(Self::Removed(entry)),
            (_, None) => Some(Self::Added(entry)),
            (_, Some(from)) if *from == entry => None,
            (_, Some(from)) => Some(Self::Edited { from: from.clone(), to: entry }),
        }
    }
}

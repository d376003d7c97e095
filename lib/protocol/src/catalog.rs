//! The catalog, which holds the cluster's metadata.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Block, Counters, Directory};
use terse_model::{CipherKey, KeyHash, Length, Registry};

/// The catalog is the meta group's state, except for the rules. Every node and router has a copy.
///
/// Its encoded form leaves out a registry that [is separate](Registry::is_separate). Whoever needs
/// that [fetches](Registry::fetch) it, and merges it in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    pub directory: Directory,
    /// The keys, domains and ID counters in use now, which are also what a backup keeps.
    pub backed_up: BackedUpCatalog,
}

impl Catalog {
    /// Whether this copy has a change or a grant that `other` lacks.
    pub fn is_ahead_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.backed_up.counters, &other.backed_up.counters);
        let has_more =
            |length| ours.granted(length).beyond(theirs.granted(length)).next().is_some();
        self.directory.epoch > other.directory.epoch
            || self.backed_up.registry.revision() > other.backed_up.registry.revision()
            || Length::ALL.into_iter().any(has_more)
    }

    /// Merges in whatever is newer in another copy. A grant of IDs raises no epoch, nor does a new
    /// revision of the registry, nor a node that changes its own address in its own copy. So those
    /// are compared one by one.
    pub fn merge(&mut self, mut other: Self) {
        if self.directory.epoch < other.directory.epoch {
            std::mem::swap(self, &mut other);
        }
        other.directory.nodes.iter().for_each(|node| _ = self.directory.update_node(node));
        if self.backed_up.registry.revision() < other.backed_up.registry.revision() {
            self.backed_up.registry = other.backed_up.registry;
        }
        self.backed_up.counters.merge(other.backed_up.counters);
    }
}

/// This is the part of the catalog that a backup keeps, and that a restored cluster inherits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackedUpCatalog {
    pub cipher_key: CipherKey,
    pub counters: Counters,
    pub registry: Arc<Registry>,
}

impl BackedUpCatalog {
    pub fn new(cipher_key: CipherKey) -> Self {
        Self { cipher_key, counters: Counters::default(), registry: Arc::default() }
    }
}

/// These are changes that a router knows of, and the meta group lost in a recovery or rollback.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LostChanges {
    pub granted: Vec<(Length, Block)>,
    pub revoked: Vec<KeyHash>,
}

//! What a consumer of `GET /changes` has read, and what it should add up to.

use std::fmt;

use serde::{Deserialize, Serialize};

/// `ChangesRead` holds all changes that one consumer read, and the cluster's links at the end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangesRead {
    pub changes: Vec<SeenChange>,
    /// Each link's name and state, once no more writes were made.
    pub links: Vec<(String, LinkState)>,
}

/// A `SeenChange` is one item of a page of changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenChange {
    /// The link's code, after its domain and a slash unless that is the default.
    pub name: String,
    pub version: u64,
    /// `None` if the link was deleted, or if that version is no longer kept.
    pub state: Option<LinkState>,
}

/// The fields of a link that the workload changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkState {
    pub url: String,
    pub disabled: bool,
}

impl fmt::Display for SeenChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "change to {} v{}: {:?}", self.name, self.version, self.state)
    }
}

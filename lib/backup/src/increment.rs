//! Increments, each of which holds the changes of one span of the cluster's changelog.
//!
//! An increment is a JSON document and a file of [updates](crate::update) in the order of their
//! positions, so that a restore can merge it into the parts of a full backup as it reads them. The
//! document is written last. Its [name] says which span it covers.

pub(crate) mod file;
pub(crate) mod name;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::name::Name;
use crate::document::{self, Hex};
use crate::file::File;
use crate::manifest::Mark;
use crate::registry::RegistryFiles;
use crate::{Corruption, Error, Store};

/// The subfolder of all files of increments.
pub(crate) const INCREMENTS: &str = "increments";

/// The document of an increment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Increment {
    pub cluster: Hex<16>,
    /// With the backups before it, it holds every change that was acknowledged before this time.
    pub began_at: Timestamp,
    /// The end of its span.
    pub mark: Mark,
    /// The number of versions of links among its updates.
    pub versions: u64,
    /// The size of its updates before compression.
    pub update_bytes: u64,
    pub updates: file::UpdateFile,
    /// The cipher key, and the registry while that is inline. Increments share this file.
    #[serde(rename = "ledger")]
    pub catalog: File,
    /// Any other registry. Increments share its files until it changes.
    pub registry: Option<RegistryFiles>,
    /// The ID counters, encoded and in hex. They change far more often than the rest.
    pub counters: String,
    /// All rules, if they have changed since the first full backup of its chain.
    pub rules: Option<File>,
}

impl Increment {
    pub(crate) async fn read(store: &Store, name: &Name) -> Result<Self, Error> {
        let document = name.document();
        let increment = document::read::<Self>(store, &document).await?;
        let increment = increment.ok_or_else(|| store.damaged(&document, Corruption::Missing))?;
        if let Some(file) = increment.files().find(|file| !file.is_inside(INCREMENTS)) {
            return Err(store.damaged(&document, Corruption::Outside(file.name.clone())));
        }
        Ok(increment)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &File> {
        [&self.updates.file, &self.catalog]
            .into_iter()
            .chain(&self.rules)
            .chain(self.registry.iter().flat_map(RegistryFiles::files))
    }
}

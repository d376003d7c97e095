//! The manifest, which lists a backup's files.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use terse_model::{Interval, Position};
use terse_protocol::changelog::Closed;

use crate::document::Hex;
use crate::file::File;
use crate::registry::RegistryFiles;
use crate::{Corruption, Error, Store};

pub(crate) const MANIFEST: &str = "manifest.json";

/// The subfolder of all files that a manifest names.
pub(crate) const DATA: &str = "data";

/// A manifest describes a finished backup.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub id: Hex<16>,
    pub kind: Kind,
    /// It is always `None`: increments have documents of their own.
    pub parent: Option<Hex<16>>,
    pub cluster: Hex<16>,
    /// The release of Terse that wrote it, for information only.
    pub release: String,
    pub began_at: Timestamp,
    pub finished_at: Timestamp,
    #[serde(rename = "ledger")]
    pub catalog: File,
    /// The registry, unless it is part of the catalog.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registry: Option<RegistryFiles>,
    /// The parts in the order of the ring.
    pub parts: Vec<Part>,
    /// A point before its parts were read, from which increments go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
}

/// A mark is a [`Closed`] point of the cluster's changelog, in one chain of increments.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub chain: u32,
    pub era: u32,
    time: Hex<8>,
    pub rules: Hex<8>,
}

impl Mark {
    pub(crate) fn new(chain: u32, Closed { era, time, rules }: Closed) -> Self {
        Self { chain, era, time: Hex(time.0.to_be_bytes()), rules: Hex(rules.0.to_be_bytes()) }
    }

    pub(crate) fn time(self) -> u64 {
        u64::from_be_bytes(self.time.0)
    }
}

/// A `Kind` says whether a backup is full, or of a kind that only a later release knows.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Full,
    #[serde(other, skip_serializing)]
    Unknown,
}

/// A part is the file that holds the items of one interval.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub first: Hex<8>,
    pub last: Hex<8>,
    pub items: u64,
    /// How many of the items are links, including deleted ones.
    pub links: u64,
    /// The size of the items before compression.
    pub item_bytes: u64,
    #[serde(flatten)]
    pub file: File,
}

/// A summary is the description of a backup that users see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub backup: String,
    pub cluster: String,
    /// The backup holds every change that was acknowledged before this time.
    pub began_at: Timestamp,
    pub finished_at: Timestamp,
    pub parts: usize,
    /// The number of links, claims, reports, rules and pending scans.
    pub items: u64,
    /// The number of links, including deleted ones.
    pub links: u64,
    /// The total size of the stored files.
    pub bytes: u64,
    /// The number of increments after the full backup, whose items and links are not counted above.
    pub increments: usize,
    /// The number of versions of links in those.
    pub changes: u64,
    /// The earlier time to which its links are taken back.
    pub at: Option<Timestamp>,
}

impl Manifest {
    pub(crate) fn files(&self) -> impl Iterator<Item = &File> {
        self.parts
            .iter()
            .map(|part| &part.file)
            .chain([&self.catalog])
            .chain(self.registry.iter().flat_map(RegistryFiles::files))
    }

    pub(crate) fn summary(&self) -> Summary {
        Summary {
            backup: self.id.to_string(),
            cluster: self.cluster.to_string(),
            began_at: self.began_at,
            finished_at: self.finished_at,
            parts: self.parts.len(),
            items: self.parts.iter().map(|part| part.items).sum(),
            links: self.parts.iter().map(|part| part.links).sum(),
            bytes: self.files().map(|file| file.bytes).sum(),
            increments: 0,
            changes: 0,
            at: None,
        }
    }

    pub(crate) fn check(&self, store: &Store) -> Result<(), Error> {
        if self.kind != Kind::Full || self.parent.is_some() {
            return Err(Error::NotFull(store.path(MANIFEST)));
        }
        if let Some(file) = self.files().find(|file| !file.is_inside(DATA)) {
            return Err(store.damaged(MANIFEST, Corruption::Outside(file.name.clone())));
        }
        let mut intervals = self.parts.iter().map(Part::interval);
        let end = intervals.try_fold(0, |next: u128, Interval { first, last }| {
            (u128::from(first.0) == next && first <= last).then_some(u128::from(last.0) + 1)
        });
        if end == Some(1 << 64) { Ok(()) } else { Err(store.damaged(MANIFEST, Corruption::Gap)) }
    }
}

impl Part {
    pub(crate) fn interval(&self) -> Interval {
        let position = |hex: Hex<8>| Position(u64::from_be_bytes(hex.0));
        Interval { first: position(self.first), last: position(self.last) }
    }
}

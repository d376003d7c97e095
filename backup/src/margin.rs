//! Keeps a restored cluster from issuing a code that is in use somewhere already.
//!
//! The backup's cluster went on from the ledger's counters, and each cluster restored from it went
//! on from those in its *marker*. How far is unknown, so a restore goes a margin past all of them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use terse_model::{Counters, Id, Length};

use crate::document::{self, Hex};
use crate::{Error, Store};

/// The subfolder of the markers.
pub(crate) const RESTORES: &str = "restores";

/// A hundred days of the creates that Terse is sized for, yet 0.3% of the 7-character codes.
const BASE_IDS: u64 = 10_000_000_000;

/// Ten times a day's creates, since bursts and routers' restarts use up IDs too.
const DAILY_IDS: u64 = 1_000_000_000;

const DAY_SECONDS: i64 = 24 * 60 * 60;

/// How many IDs of each length another cluster is taken to have used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Margin {
    /// 10 billion, and 1 billion for each whole day that has passed.
    ByAge,
    Exactly(u64),
}

impl Margin {
    /// For a cluster that was last seen at `seen`.
    pub(crate) fn ids(self, seen: Timestamp, now: Timestamp) -> u64 {
        let days = (now.as_second() - seen.as_second()).max(0) / DAY_SECONDS;
        match self {
            Margin::ByAge => BASE_IDS + DAILY_IDS * days.unsigned_abs(),
            Margin::Exactly(ids) => ids,
        }
    }
}

/// Where a restored cluster began.
#[derive(Serialize, Deserialize)]
pub(crate) struct Marker {
    pub cluster: Hex<16>,
    pub restored_at: Timestamp,
    /// The least room that it meant to leave to each cluster before it.
    pub margin: u64,
    /// By the codes' length.
    pub next_ids: BTreeMap<u8, u64>,
}

impl Marker {
    pub(crate) fn new(
        cluster: Hex<16>,
        counters: &Counters,
        margin: Margin,
        now: Timestamp,
    ) -> Marker {
        let next_ids = Length::ALL.map(|length| (length.get(), counters.next(length).0)).into();
        Marker { cluster, restored_at: now, margin: margin.ids(now, now), next_ids }
    }

    pub(crate) fn name(&self) -> String {
        format!("{RESTORES}/{}.json", self.cluster)
    }

    pub(crate) fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        for length in Length::ALL {
            counters.advance(length, Id(self.next_ids.get(&length.get()).copied().unwrap_or(0)));
        }
        counters
    }

    /// Whether neither went past the other, as when two restores begin at once.
    pub(crate) fn collides_with(&self, other: &Marker) -> bool {
        let passes = |a: &Marker, b: &Marker| is_past(&a.counters(), &b.counters(), a.margin);
        !passes(self, other) && !passes(other, self)
    }
}

/// Moves `counters` on to at least `margin` past `other`.
pub(crate) fn go_past(counters: &mut Counters, other: &Counters, margin: u64) {
    let mut past = other.clone();
    past.skip(margin);
    for length in Length::ALL {
        counters.advance(length, past.next(length));
    }
}

pub(crate) fn is_past(counters: &Counters, other: &Counters, margin: u64) -> bool {
    let mut moved = counters.clone();
    go_past(&mut moved, other, margin);
    moved == *counters
}

/// One that cannot be read is an error: nobody could tell how far to go.
pub(crate) async fn markers(store: &Store) -> Result<Vec<Marker>, Error> {
    let mut markers = Vec::new();
    for name in store.list(RESTORES).await? {
        let cluster = name[RESTORES.len() + 1..].strip_suffix(".json").and_then(Hex::<16>::parse);
        if cluster.is_some() {
            markers.extend(document::read(store, &name).await?);
        }
    }
    Ok(markers)
}

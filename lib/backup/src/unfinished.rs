//! The state that lets one run resume a backup that another began.
//!
//! Every run gives its files unique names. A part is complete once it has a *receipt*, which is a
//! file beside it that holds its future entry in the manifest.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use terse_model::{Format, Interval};

use crate::document::{self, Hex};
use crate::manifest::{DATA, MANIFEST, Manifest, Mark, Part};
use crate::run::{Progress, Run};
use crate::{Error, Event, Source, Store, part};

pub(crate) const UNFINISHED: &str = "unfinished.json";

/// A part of this size takes seconds to copy, which bounds the work that an interruption loses.
const PART_BYTES: u64 = 256 << 20;

/// Even a small cluster has this many parts, so that they are copied in parallel.
const MIN_PARTS: u16 = 16;

/// `Unfinished` is the document that marks a backup in progress, and fixes its ID and its parts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unfinished {
    pub id: Hex<16>,
    pub cluster: Hex<16>,
    pub began_at: Timestamp,
    /// The number of parts. Its type keeps the manifest small: ten years of links make parts of
    /// about 1 GiB.
    pub parts: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
}

impl Unfinished {
    /// Begins a backup in an empty store, or finds the unfinished backup of this cluster.
    pub(crate) async fn claim(
        store: &Store,
        source: &impl Source,
        chain: u32,
    ) -> Result<Unfinished, Error> {
        let (location, cluster) = (store.path(""), Hex(source.cluster().0));
        let occupant = store.any_name().await?;
        let began_at = Timestamp::now();
        let (bytes, closed) = source.begin().await.map_err(Error::Cluster)?;
        if occupant.is_none() {
            let (id, mark) = (Hex(rand::random()), closed.map(|closed| Mark::new(chain, closed)));
            let new = Unfinished { id, cluster, began_at, parts: part_count(bytes), mark };
            // If another run was quicker, this one joins it.
            document::create(store, UNFINISHED, Format::FIRST, &new).await?;
        }
        if store.size(MANIFEST).await?.is_some() {
            return Err(Error::Finished(location));
        }
        match document::read::<Unfinished>(store, UNFINISHED).await? {
            Some(found) if found.cluster == cluster => Ok(found),
            Some(found) => {
                Err(Error::OtherCluster { location, cluster: found.cluster.to_string() })
            }
            None => Err(Error::Occupied { location, name: occupant.unwrap_or_default() }),
        }
    }

    pub(crate) fn intervals(&self) -> impl Iterator<Item = Interval> {
        Interval::tiles(self.parts.into())
    }

    /// Returns, for each interval, the part that an earlier run left, if it is still intact.
    pub(crate) async fn completed_parts(
        &self,
        store: &Store,
        run: &Run<'_>,
    ) -> Result<Vec<Option<Part>>, Error> {
        let mut receipts = BTreeMap::<_, Vec<_>>::new();
        for name in store.list(DATA).await? {
            if let Some((stem, _, "json")) = split_name(&name) {
                receipts.entry(stem.to_owned()).or_default().push(name);
            }
        }
        let find_part = async |index, interval: Interval| {
            for receipt in receipts.get(&stem(index)).into_iter().flatten() {
                match verify_receipt(store, receipt, interval).await {
                    Ok(None) => {}
                    Ok(Some(part)) => {
                        run.progress(interval).reach(interval.last, part.links);
                        return Ok(Some(part));
                    }
                    Err(Error::Damaged { file, corruption }) => {
                        run.warn(format!("{file} {corruption}, so its part is copied again"));
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(None)
        };
        let parts = run.each(self.intervals(), find_part).await?;
        match parts.iter().flatten().count() {
            0 => {}
            done => run.emit(Event::Resumed { done, parts: parts.len() }),
        }
        Ok(parts)
    }
}

async fn verify_receipt(
    store: &Store,
    receipt: &str,
    interval: Interval,
) -> Result<Option<Part>, Error> {
    let part = document::read::<Part>(store, receipt).await?;
    let part = part.filter(|part| part.interval() == interval && part.file.is_inside(DATA));
    if let Some(part) = &part {
        part.file.check_size(store).await?;
        part::read(store, part, Progress::SILENT, async |_, _| Ok(())).await?;
    }
    Ok(part)
}

fn part_count(bytes: u64) -> u16 {
    u16::try_from(bytes.div_ceil(PART_BYTES)).unwrap_or(u16::MAX).max(MIN_PARTS)
}

/// `Names` generates the file names of one run, from a random suffix.
pub(crate) struct Names(Hex<8>);

impl Names {
    pub(crate) fn new() -> Names {
        Names(Hex(rand::random()))
    }

    pub(crate) fn part(&self, index: usize) -> String {
        format!("{DATA}/{}-{}.zst", stem(index), self.0)
    }

    pub(crate) fn receipt(&self, index: usize) -> String {
        format!("{DATA}/{}-{}.json", stem(index), self.0)
    }

    pub(crate) fn catalog(&self) -> String {
        format!("{DATA}/ledger-{}.bin", self.0)
    }

    pub(crate) fn registry(&self) -> String {
        format!("{DATA}/registry-{}.zst", self.0)
    }
}

fn stem(index: usize) -> String {
    format!("{index:05}")
}

/// Splits a name that [`Names`] may have generated into its stem, run and extension.
fn split_name(name: &str) -> Option<(&str, Hex<8>, &str)> {
    let (stem, rest) = name.strip_prefix(DATA)?.strip_prefix('/')?.split_once('-')?;
    let (run, extension) = rest.split_once('.')?;
    Some((stem, Hex::parse(run)?, extension))
}

/// Removes the files that a backup no longer needs once its manifest is written.
pub(crate) async fn remove_unneeded(
    store: &Store,
    manifest: &Manifest,
    run: &Run<'_>,
) -> Result<(), Error> {
    let needed: HashSet<_> = manifest.files().map(|file| &file.name).collect();
    let mut unneeded = store.list(DATA).await?;
    unneeded.retain(|name| split_name(name).is_some() && !needed.contains(name));
    unneeded.push(UNFINISHED.to_owned());
    run.each(unneeded, async |_, name| store.remove(&name).await).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_grow_in_number_and_then_in_size() {
        assert_eq!([0, 1 << 30, 1 << 40, u64::MAX].map(part_count), [16, 16, 4096, u16::MAX]);
    }
}

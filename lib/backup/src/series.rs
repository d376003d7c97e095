//! Finds the full backups and the increments that one place holds.
//!
//! The first full backup lies at the top of the place, so that a plain backup can be added to. Each
//! later one has a subfolder, and is announced by an empty file in `fulls/`, since S3 cannot list
//! folders cheaply. Full backups and increments belong to a *chain*, within which the increments
//! follow each other without a gap. A new chain begins when the changelog no longer reaches back.

use jiff::Timestamp;

use crate::document;
use crate::increment::INCREMENTS;
use crate::increment::name::{self, Name};
use crate::manifest::{MANIFEST, Manifest};
use crate::unfinished::UNFINISHED;
use crate::{Error, Store};

const FULLS: &str = "fulls";

/// A finished full backup.
pub(crate) struct Full {
    pub number: u32,
    pub store: Store,
    pub manifest: Manifest,
}

/// What a place held when it was listed.
pub(crate) struct Series {
    /// They are in the order of their numbers, which is that of time.
    pub fulls: Vec<Full>,
    /// The number of each full backup that has been begun and not removed, in order.
    pub numbers: Vec<u32>,
    /// The files of increments, each with its name in the store.
    pub files: Vec<(Name, String)>,
}

/// Returns the store of a full backup.
pub(crate) fn store_of(place: &Store, number: u32) -> Store {
    if number == 0 { place.clone() } else { place.subfolder(&format!("full-{number:05}")) }
}

/// Returns the name of the file that announces a full backup.
pub(crate) fn announcement(number: u32) -> String {
    format!("{FULLS}/{number:05}")
}

impl Series {
    pub(crate) async fn list(place: &Store) -> Result<Self, Error> {
        // S3 gives a reason when it refuses a listing, but not when it refuses a file's size.
        let announced = place.list(FULLS).await?;
        let announced = announced.iter().filter_map(|name| name[FULLS.len() + 1..].parse().ok());
        let (mut numbers, mut fulls) =
            (Vec::from_iter([0].into_iter().chain(announced)), Vec::new());
        numbers.sort_unstable();
        numbers.dedup();
        for &number in &numbers {
            let store = store_of(place, number);
            if let Some(manifest) = document::read::<Manifest>(&store, MANIFEST).await? {
                manifest.check(&store)?;
                fulls.push(Full { number, store, manifest });
            }
        }
        let named = |file: String| Some((Name::parse(&file)?.0, file));
        let files = place.list(INCREMENTS).await?.into_iter().filter_map(named).collect();
        Ok(Self { fulls, numbers, files })
    }

    /// Returns the newest full backup, or the reason why there is none.
    pub(crate) async fn newest(&self, place: &Store) -> Result<&Full, Error> {
        match self.fulls.last() {
            Some(full) => Ok(full),
            None if place.size(UNFINISHED).await?.is_some() => {
                Err(Error::Unfinished(place.path(MANIFEST)))
            }
            None => Err(Error::NoBackup(place.path(MANIFEST))),
        }
    }

    /// Returns the number under which to take the next full backup, or to go on with it.
    pub(crate) fn next_number(&self) -> u32 {
        let last = *self.numbers.last().expect("0 is always among them");
        // Increments at the top of the place have outlived the first full backup.
        let is_lost = last == 0 && !self.files.is_empty();
        last + u32::from(is_lost || self.fulls.last().is_some_and(|full| full.number == last))
    }

    /// Returns the increments of a chain, sorted by where they begin.
    pub(crate) fn chain(&self, chain: u32) -> Vec<Name> {
        let documents = self.files.iter().filter(|(name, file)| *file == name.document());
        let mut names = Vec::from_iter(documents.map(|it| it.0).filter(|it| it.chain == chain));
        names.sort_by_key(|name| name.after);
        names
    }

    /// Returns the increments that follow a full backup, as far as they do without a gap.
    pub(crate) fn after(&self, full: &Full) -> Vec<Name> {
        let Some(mark) = full.manifest.mark else { return Vec::new() };
        name::cover(&self.chain(mark.chain), (mark.time(), full.manifest.began_at))
    }

    /// Returns the later increments that a missing one has cut off from a full backup, in order.
    pub(crate) fn cut_off(&self, full: &Full) -> Vec<Name> {
        let Some(mark) = full.manifest.mark else { return Vec::new() };
        let end = self.after(full).last().map_or(mark.time(), |last| last.until);
        let mut names =
            Vec::from_iter(self.chain(mark.chain).into_iter().filter(|it| it.until > end));
        names.sort_by_key(Name::end);
        names
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.files.iter().any(|(_, name)| name == file)
    }

    /// Returns a number that no chain has.
    pub(crate) fn next_chain(&self) -> u32 {
        let of_fulls = self.fulls.iter().filter_map(|full| Some(full.manifest.mark?.chain));
        of_fulls.chain(self.files.iter().map(|(name, _)| name.chain)).max().map_or(0, |it| it + 1)
    }

    /// Returns the time before which a full backup and its increments hold every change.
    pub(crate) fn complete_until(&self, full: &Full) -> Timestamp {
        let increments = self.after(full).into_iter().map(|name| name.began_at);
        increments.fold(full.manifest.began_at, Timestamp::max)
    }
}

//! Backups: their stored format, and how they are taken, checked and restored.
//!
//! A backup is a set of files in a [`Store`], which is a folder or a prefix on S3. Its *parts* hold
//! the items of equal intervals that partition the ring. Its *catalog* (`ledger` in file names and
//! JSON) holds the cipher key, the ID counters and the API keys. The catalog is read after all
//! parts, so its counters cover every link. The *manifest* lists these files with their SHA-256,
//! and is written last: without it there is no backup. No file is ever overwritten, so a run may be
//! killed at any moment, or overlap with another.
//!
//! [`take`] copies a [`Source`] while it serves. The parts are read at different times, which is
//! sound because a record depends on no other and is never removed.
//!
//! [`Continuous`] adds *increments* to a full backup, from the cluster's changelog, so that they
//! cost in proportion to what has changed. They hold every version of a link with its time, and a
//! [`Backup`] can therefore be opened as of any moment that they cover.
//!
//! [`check`] reads every byte, and only its result can be restored to a [`Target`]. The original
//! cluster may have issued codes since the backup, and so may any cluster restored from it earlier,
//! so a restore skips a [`Margin`] of IDs after each.
//!
//! Encryption is left to the store.

mod add;
mod backup;
mod block;
mod check;
mod cluster;
mod continuous;
mod document;
mod error;
mod file;
mod increment;
mod location;
mod manifest;
mod margin;
mod part;
mod registry;
mod replay;
mod restore;
mod rules;
mod run;
mod series;
mod store;
mod take;
mod tidy;
mod unfinished;
mod update;

pub use add::Added;
pub use backup::Backup;
pub use check::{Checked, check};
pub use cluster::{Changelog, Source, Target};
pub use continuous::{Continuous, Extended, FullBecause};
pub use error::{Cause, Corruption, Error};
pub use location::{Location, LocationError};
pub use manifest::Summary;
pub use margin::Margin;
pub use restore::Plan;
pub use run::{Event, Run, Stage};
pub use store::Store;
pub use take::take;
pub use terse_protocol::{admin::Page, changelog::Closed};

#[cfg(test)]
mod tests;

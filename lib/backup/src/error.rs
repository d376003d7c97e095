//! The errors of backups and restores. Each names the file or location at fault.

use terse_model::{Format, Position};
use terse_wire::codec::DecodeError;

/// The newest format of a backup that this release reads.
pub(crate) const FORMAT: u64 = Format::NEWEST.0 as u64;

/// A `Cause` is an underlying error from a store or a cluster.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The reason why a backup, check or restore failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {file}: {cause}")]
    Store {
        action: &'static str,
        file: String,
        #[source]
        cause: Cause,
    },
    #[error(transparent)]
    Cluster(Cause),
    #[error(transparent)]
    Output(Cause),
    #[error("{0}")]
    Settings(String),

    #[error(
        "{0} holds a finished backup, which is never overwritten; name a new place, or add to it with --incremental"
    )]
    Finished(String),
    #[error("{location} holds other things, such as {name}; name a new or empty place")]
    Occupied { location: String, name: String },
    #[error("{location} holds a backup of another cluster ({cluster}); name a new place")]
    OtherCluster { location: String, cluster: String },
    #[error("the cluster's answer for position {0} is out of order or too large")]
    BadPage(Position),

    #[error("there is no backup here: {0} is missing")]
    NoBackup(String),
    #[error("the backup is unfinished, so {0} is missing; run `terse backup` again to finish it")]
    Unfinished(String),
    #[error("the backup is damaged: {file} {corruption}{}", remedy(file))]
    Damaged { file: String, corruption: Corruption },
    #[error("{file} has format {format}, and this release reads up to {FORMAT}; use a newer Terse")]
    Newer { file: String, format: u64 },
    #[error("{0} is of a backup that is not a full one, which this release cannot restore")]
    NotFull(String),
    #[error("the backup does not cover {at}; it covers the time {spans}")]
    NotCovered { at: jiff::Timestamp, spans: String },

    #[error(
        "another restore ({0}) began at the same time, and the two could issue the same codes; \
         empty the nodes and restore again"
    )]
    Collision(String),
    #[error(
        "the run that began this restore skipped fewer than {0} IDs, and that cannot be changed; \
         leave out --skip-ids to finish it, or empty the nodes and restore again"
    )]
    SkippedFewer(u64),
}

fn remedy(file: &str) -> &'static str {
    let is_increment = file.rsplit('/').nth(1) == Some("increments");
    if is_increment { "; see \"A damaged increment\" in docs/operations/backup.md" } else { "" }
}

/// A `Corruption` says what is wrong with a file. Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Corruption {
    #[error("is missing")]
    Missing,
    #[error("has {found} bytes and should have {expected}")]
    Size { found: u64, expected: u64 },
    #[error("has {0} bytes, more than any such file")]
    TooLarge(u64),
    #[error("does not match its checksum")]
    Checksum,
    #[error("is not the JSON that Terse wrote ({0})")]
    Json(#[from] serde_json::Error),
    #[error("has a block that is cut short or has no header")]
    Framing,
    #[error("has a block that cannot be decompressed ({0})")]
    Compression(std::io::Error),
    #[error("cannot be decoded, perhaps because a newer Terse wrote it ({0})")]
    Encoding(#[from] DecodeError),
    #[error("has an item out of place, at position {0}")]
    Misplaced(Position),
    #[error("has {found} items and should have {expected}")]
    Count { found: u64, expected: u64 },
    #[error("has parts that do not cover the ring")]
    Gap,
    #[error("follows an increment that is missing, so --at must be {0:.3} or earlier")]
    AfterGap(jiff::Timestamp),
    #[error("names a file outside the backup: {0}")]
    Outside(String),
}

//! Local failures.

use std::{io, path::PathBuf};

use terse_wire::codec::DecodeError;

use crate::GroupId;

/// A failure of this node alone. Unlike a command's result it is not the same on every replica,
/// so the replica must stop before it diverges.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("RocksDB: {0}")]
    RocksDb(#[from] rocksdb::Error),
    #[error("cannot open the database in {}: {cause}", path.display())]
    Open { path: PathBuf, cause: rocksdb::Error },
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("stored data is unreadable: {0}")]
    Decode(#[from] DecodeError),
    #[error("stored data is damaged: {0}")]
    Damaged(&'static str),
    #[error("the replica of group {group} stopped: {cause}")]
    Stopped { group: GroupId, cause: Box<dyn std::error::Error + Send + Sync> },
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Runs storage work off the runtime's thread.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}

//! What happens when the disk fills.
//!
//! A write that meets a full disk blocks its replica, and a group of blocked replicas cannot even
//! confirm its leader. So proposals stop early, while there is room for votes and heartbeats.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rocksdb::{DB, WriteBatch, WriteOptions};
use serde::{Deserialize, Serialize};

use crate::Error;

/// Room to flush both databases' write buffers at their default size, and to go on voting.
const RESERVE: u64 = 256 << 20;

/// How often a write that met a full disk is tried again.
const PAUSE: Duration = Duration::from_millis(200);

/// Of the file system that holds the data, in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Space {
    pub free: u64,
    pub size: u64,
}

pub(crate) struct Disk {
    folder: PathBuf,
    space: Mutex<Space>,
    full: AtomicBool,
    stopping: AtomicBool,
}

impl Disk {
    pub fn new(folder: PathBuf) -> Self {
        let (space, full, stopping) = Default::default();
        Self { folder, space, full, stopping }
    }

    /// As of the last [`Self::measure`].
    pub fn space(&self) -> Space {
        *self.space.lock()
    }

    /// As of the last [`Self::measure`].
    pub fn is_full(&self) -> bool {
        self.full.load(Relaxed)
    }

    /// Writes the batch that `fill` makes, waiting out a full disk. A batch of puts and deletes may
    /// be written twice.
    pub fn write(&self, db: &DB, sync: bool, fill: impl Fn(&mut WriteBatch)) -> Result<(), Error> {
        let mut options = WriteOptions::default();
        options.set_sync(sync);
        self.until_there_is_space(|| {
            let mut batch = WriteBatch::default();
            fill(&mut batch);
            db.write_opt(batch, &options)
        })
    }

    /// RocksDB resumes by itself when the disk has room again.
    pub fn until_there_is_space(
        &self,
        attempt: impl Fn() -> Result<(), rocksdb::Error>,
    ) -> Result<(), Error> {
        let mut warned = false;
        loop {
            match attempt() {
                Err(error)
                    if error.as_ref().contains("No space left") && !self.stopping.load(Relaxed) =>
                {
                    if !std::mem::replace(&mut warned, true) {
                        tracing::error!("the disk is full, so writes wait: {error}");
                    }
                    thread::sleep(PAUSE);
                }
                done => return Ok(done?),
            }
        }
    }

    pub fn stop_waiting(&self) {
        self.stopping.store(true, Relaxed);
    }

    /// May block.
    pub fn measure(&self) {
        let Ok(space) = nix::sys::statvfs::statvfs(&self.folder) else { return };
        let bytes = |blocks| {
            u64::try_from(u128::from(blocks) * u128::from(space.fragment_size()))
                .unwrap_or(u64::MAX)
        };
        let free = bytes(space.blocks_available());
        *self.space.lock() = Space { free, size: bytes(space.blocks()) };
        let full = free < RESERVE;
        match (self.full.swap(full, Relaxed), full) {
            (false, true) => {
                tracing::error!(
                    free,
                    "the disk is nearly full, so this node gives up leading; free some space"
                )
            }
            (true, false) => tracing::info!(free, "the disk has room again"),
            _ => {}
        }
    }
}

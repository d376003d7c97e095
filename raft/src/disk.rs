//! Whether the disk is nearly full.
//!
//! A write that meets a full disk blocks its replica, and a group of blocked replicas cannot even
//! confirm its leader. So proposals stop early, while there is room for votes and heartbeats.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// Room to flush both databases' write buffers at their default size, and to go on voting.
const RESERVE: u64 = 256 << 20;

pub(crate) struct Disk {
    folder: PathBuf,
    full: AtomicBool,
}

impl Disk {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, full: AtomicBool::new(false) }
    }

    /// As of the last [`Self::measure`].
    pub fn is_full(&self) -> bool {
        self.full.load(Relaxed)
    }

    /// May block.
    pub fn measure(&self) {
        let Ok(space) = nix::sys::statvfs::statvfs(&self.folder) else { return };
        let free = u128::from(space.blocks_available()) * u128::from(space.fragment_size());
        let full = free < u128::from(RESERVE);
        match (self.full.swap(full, Relaxed), full) {
            (false, true) => {
                tracing::error!(free, "the disk is full, so this node takes no writes")
            }
            (true, false) => tracing::info!(free, "the disk has room again"),
            _ => {}
        }
    }
}

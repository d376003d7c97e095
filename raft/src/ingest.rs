//! Adds table files to the state, without slowing the writes of its other groups.
//!
//! RocksDB slows and then stops all writes by the number of files at level 0, taking them for flushes
//! that compaction cannot keep up with. A snapshot's files land there too: three for a small range,
//! and hundreds for a large one. So the limits rise by their number, until they have been compacted.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use rocksdb::{DB, IngestExternalFileOptions};

use crate::{disk::Disk, storage::property};

/// RocksDB's defaults.
const SLOW_AT: u64 = 20;
const STOP_AT: u64 = 36;

pub(crate) struct Ingester {
    /// By how many files the limits are raised. It is held while files go in.
    excused: Mutex<u64>,
    disk: Arc<Disk>,
}

impl Ingester {
    /// The files that are at level 0 already may be a snapshot's, from before a restart.
    pub fn new(db: &DB, disk: Arc<Disk>) -> Self {
        let ingester = Self { excused: Mutex::new(0), disk };
        ingester.excuse(db, &mut ingester.excused.lock(), level0_files(db));
        ingester
    }

    /// Moves the files in, atomically. Where they overlap, the later wins.
    pub fn ingest(&self, db: &DB, files: Vec<&PathBuf>) -> Result<(), rocksdb::Error> {
        let mut excused = self.excused.lock();
        // One more for the write buffer, which is flushed first.
        let wanted = level0_files(db).min(*excused) + files.len() as u64 + 1;
        self.excuse(db, &mut excused, wanted);
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        db.ingest_external_file_opts(&options, files)
    }

    /// Lowers the limits again, as far as level 0 has emptied.
    pub fn review(&self, db: &DB) {
        let Some(mut excused) = self.excused.try_lock().filter(|files| **files > 0) else { return };
        let left = level0_files(db).min(*excused);
        self.excuse(db, &mut excused, left);
    }

    fn excuse(&self, db: &DB, excused: &mut u64, files: u64) {
        // Setting options would make RocksDB forget that it failed to write its manifest.
        if files == *excused || self.disk.is_full() {
            return;
        }
        *excused = files;
        let [slow, stop] = [SLOW_AT, STOP_AT].map(|limit| (limit + files).to_string());
        let limits =
            [("level0_slowdown_writes_trigger", &*slow), ("level0_stop_writes_trigger", &*stop)];
        // What can fail is a file of options, which nothing reads.
        if let Err(error) = db.set_options(&limits) {
            tracing::warn!("cannot note the limits of level 0: {error}");
        }
    }
}

fn level0_files(db: &DB) -> u64 {
    property(db, "rocksdb.num-files-at-level0")
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use rocksdb::{Options, SstFileWriter};

    use super::*;

    /// They overlap, so all but a few land at level 0.
    fn files(folder: &Path) -> Vec<PathBuf> {
        let options = Options::default();
        let write = |n| {
            let (path, mut file) =
                (folder.join(format!("{n}.sst")), SstFileWriter::create(&options));
            file.open(&path).unwrap();
            file.put("key", "value").unwrap();
            file.finish().unwrap();
            path
        };
        (0..STOP_AT + 10).map(write).collect()
    }

    fn has_stalled(db: &DB) -> bool {
        let stats = db.property_value("rocksdb.cfstats-no-file-histogram").unwrap().unwrap();
        !stats.contains("total-delays: 0, total-stops: 0")
    }

    #[test]
    fn ingested_files_stall_no_write_and_the_limits_return() {
        let folder = tempfile::tempdir().unwrap();
        let db = DB::open_default(folder.path().join("db")).unwrap();
        let ingester = Ingester::new(&db, Arc::new(Disk::new(folder.path().to_owned())));
        ingester.ingest(&db, files(folder.path()).iter().collect()).unwrap();
        assert!(!has_stalled(&db));

        db.compact_range(None::<&[u8]>, None::<&[u8]>);
        ingester.review(&db);
        db.ingest_external_file(files(folder.path())).unwrap();
        assert!(has_stalled(&db));
    }
}

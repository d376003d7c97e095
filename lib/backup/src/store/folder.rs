//! Stores a backup in a folder. `object_store` can do this too, but leaves its files readable by
//! everyone, and these hold the cipher key and every destination.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tokio::task::spawn_blocking;

use crate::Cause;

/// The name prefix of a file that is still being written.
const TEMP_PREFIX: &str = ".terse-draft-";

/// A folder that holds only these, as a new disk or a browsed folder may, counts as empty.
const SYSTEM_FILES: [&str; 2] = ["lost+found", ".DS_Store"];

/// A `Folder` is the local directory of a backup.
pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn new(path: &Path) -> Folder {
        // The leading `.` gives even a bare name a parent to sync.
        Folder(Path::new(".").join(path))
    }

    async fn at<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Cause> {
        let path = self.0.join(name);
        Ok(spawn_blocking(|| work(path)).await??)
    }

    pub(super) async fn names(&self, folder: &str, limit: usize) -> Result<Vec<String>, Cause> {
        self.at(folder, move |path| {
            let entries = present(fs::read_dir(path))?.into_iter().flatten();
            let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            let is_noise =
                |name: &String| name.starts_with(TEMP_PREFIX) || SYSTEM_FILES.contains(&&**name);
            names.filter(|name| !name.as_ref().is_ok_and(is_noise)).take(limit).collect()
        })
        .await
    }

    pub(super) async fn size(&self, name: &str) -> Result<Option<u64>, Cause> {
        self.at(name, |path| match present(fs::metadata(path))? {
            Some(found) if !found.is_file() => Err(io::Error::other("it is not a file")),
            found => Ok(found.map(|found| found.len())),
        })
        .await
    }

    pub(super) async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes, Cause> {
        self.at(name, move |path| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            File::open(path)?.read_exact_at(&mut bytes, range.start)?;
            Ok(bytes.into())
        })
        .await
    }

    pub(super) async fn create(&self, name: &str, bytes: Bytes) -> Result<bool, Cause> {
        self.at(name, move |path| {
            let folder = make_parent(&path)?;
            let mut draft = tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(folder)?;
            draft.as_file_mut().write_all(&bytes)?;
            draft.as_file().sync_all()?;
            match draft.persist_noclobber(&path) {
                Ok(_) => sync(folder).map(|()| true),
                Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(false),
                Err(failed) => Err(failed.error),
            }
        })
        .await
    }

    pub(super) async fn upload(&self, name: &str) -> Result<Upload, Cause> {
        self.at(name, |path| {
            let folder = make_parent(&path)?.to_owned();
            let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            Ok(Upload { file: Arc::new(file), folder })
        })
        .await
    }

    pub(super) async fn remove_if_empty(&self, folder: &str) {
        self.at(folder, fs::remove_dir).await.ok();
    }

    pub(super) async fn remove(&self, name: &str) -> Result<(), Cause> {
        self.at(name, |path| present(fs::remove_file(path)).map(drop)).await
    }
}

/// An `Upload` is a file that is being written in a folder.
pub(super) struct Upload {
    file: Arc<File>,
    folder: PathBuf,
}

impl Upload {
    pub(super) async fn write(&mut self, bytes: Bytes) -> Result<(), Cause> {
        let mut file = Arc::clone(&self.file);
        Ok(spawn_blocking(move || file.write_all(&bytes)).await??)
    }

    pub(super) async fn finish(self) -> Result<(), Cause> {
        Ok(spawn_blocking(move || self.file.sync_all().and_then(|()| sync(&self.folder))).await??)
    }
}

fn present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Returns the folder that holds `path`, having made it and those above it durably.
fn make_parent(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().ok_or(ErrorKind::NotFound)?;
    if !folder.is_dir() {
        let above = make_parent(folder)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        sync(above)?;
    }
    Ok(folder)
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

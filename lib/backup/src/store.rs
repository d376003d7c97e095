//! Access to a backup's files, in a folder or on S3. A name is relative, with at most one slash.

mod folder;
mod s3;

use std::{ops::Range, sync::Arc};

use bytes::Bytes;

use self::folder::Folder;
use self::s3::Bucket;
use crate::{Cause, Corruption, Error, Location};

/// The limit allows several files for each of the most parts, plus those left by failed runs.
const MAX_NAMES: usize = 1 << 20;

/// A store reads and writes the files at one [`Location`].
#[derive(Clone)]
pub struct Store {
    location: Location,
    /// It is empty, or a subfolder and a slash, and comes before every name.
    prefix: String,
    kind: Arc<Kind>,
}

enum Kind {
    Folder(Folder),
    Bucket(Bucket),
}

impl Store {
    /// Opens a store without accessing it. S3 is configured by the `AWS_*` entries of `variables`.
    pub fn open(
        location: Location,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Store, Error> {
        let kind = match &location {
            Location::Folder(path) => Kind::Folder(Folder::new(path)),
            Location::S3 { bucket, prefix } => {
                Kind::Bucket(Bucket::new(bucket, prefix, variables).map_err(Error::Settings)?)
            }
        };
        Ok(Store { location, prefix: String::new(), kind: kind.into() })
    }

    pub(crate) fn subfolder(&self, name: &str) -> Store {
        Store { prefix: format!("{}{name}/", self.prefix), ..self.clone() }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix).trim_end_matches('/').to_owned()
    }

    /// Returns a file's full path, for messages.
    pub(crate) fn path(&self, name: &str) -> String {
        let location = self.location.to_string();
        match &*self.key(name) {
            "" => location,
            name => format!("{}/{name}", location.trim_end_matches('/')),
        }
    }

    pub(crate) fn damaged(&self, name: &str, corruption: impl Into<Corruption>) -> Error {
        Error::Damaged { file: self.path(name), corruption: corruption.into() }
    }

    fn failed(&self, action: &'static str, name: &str, cause: impl Into<Cause>) -> Error {
        Error::Store { action, file: self.path(name), cause: cause.into() }
    }

    /// Returns the name of any one file, or `None` if the store is empty.
    pub(crate) async fn any_name(&self) -> Result<Option<String>, Error> {
        Ok(self.names("", 1).await?.pop())
    }

    /// Lists the files in a subfolder, by names that include the subfolder.
    pub(crate) async fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        let names = self.names(folder, MAX_NAMES + 1).await?;
        if names.len() > MAX_NAMES {
            return Err(self.failed("list", folder, format!("it has over {MAX_NAMES} files")));
        }
        Ok(names.into_iter().map(|name| format!("{folder}/{name}")).collect())
    }

    async fn names(&self, folder: &str, limit: usize) -> Result<Vec<String>, Error> {
        let names = match &*self.kind {
            Kind::Folder(root) => root.names(&self.key(folder), limit).await,
            Kind::Bucket(bucket) => bucket.names(&self.key(folder), limit).await,
        };
        names.map_err(|cause| self.failed("list", folder, cause))
    }

    /// Returns a file's size, or `None` if there is no such file.
    pub(crate) async fn size(&self, name: &str) -> Result<Option<u64>, Error> {
        let size = match &*self.kind {
            Kind::Folder(root) => root.size(&self.key(name)).await,
            Kind::Bucket(bucket) => bucket.size(&self.key(name)).await,
        };
        size.map_err(|cause| self.failed("read", name, cause))
    }

    /// Reads exactly this range of a file.
    pub(crate) async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes, Error> {
        let wanted = range.end - range.start;
        let bytes = match &*self.kind {
            _ if wanted == 0 => Ok(Bytes::new()),
            Kind::Folder(root) => root.read(&self.key(name), range).await,
            Kind::Bucket(bucket) => bucket.read(&self.key(name), range).await,
        };
        match bytes.map_err(|cause| self.failed("read", name, cause))? {
            bytes if bytes.len() as u64 == wanted => Ok(bytes),
            _ => Err(self.failed("read", name, "it has shrunk")),
        }
    }

    /// Reads a whole file of at most `limit` bytes, or returns `None` if there is no such file.
    pub(crate) async fn read_all(&self, name: &str, limit: u64) -> Result<Option<Bytes>, Error> {
        match self.size(name).await? {
            None => Ok(None),
            Some(size) if size > limit => Err(self.damaged(name, Corruption::TooLarge(size))),
            Some(size) => self.read(name, 0..size).await.map(Some),
        }
    }

    /// Creates a file atomically and durably, or returns false if its name is taken.
    pub(crate) async fn create(&self, name: &str, bytes: Bytes) -> Result<bool, Error> {
        let created = match &*self.kind {
            Kind::Folder(root) => root.create(&self.key(name), bytes.clone()).await,
            Kind::Bucket(bucket) => bucket.create(&self.key(name), bytes.clone()).await,
        };
        // A retried request may find the file that its own first attempt created.
        let size = bytes.len() as u64;
        Ok(created.map_err(|cause| self.failed("write", name, cause))?
            || (self.size(name).await? == Some(size) && self.read(name, 0..size).await? == bytes))
    }

    /// Begins a large file, under a name that no other run can choose.
    pub(crate) async fn upload<'a>(&'a self, name: &'a str) -> Result<Upload<'a>, Error> {
        let sink = match &*self.kind {
            Kind::Folder(root) => root.upload(&self.key(name)).await.map(Sink::Folder),
            Kind::Bucket(bucket) => Ok(Sink::Bucket(Box::new(bucket.upload(&self.key(name))))),
        };
        let sink = sink.map_err(|cause| self.failed("write", name, cause))?;
        Ok(Upload { store: self, name, sink })
    }

    /// Removes `folder` and then the store's own subfolder, as far as they are empty.
    pub(crate) async fn remove_empty_folders(&self, folder: &str) {
        if let Kind::Folder(root) = &*self.kind {
            for name in [self.key(folder), self.key("")].iter().filter(|name| !name.is_empty()) {
                root.remove_if_empty(name).await;
            }
        }
    }

    /// Removes a file, if it is there.
    pub(crate) async fn remove(&self, name: &str) -> Result<(), Error> {
        let removed = match &*self.kind {
            Kind::Folder(root) => root.remove(&self.key(name)).await,
            Kind::Bucket(bucket) => bucket.remove(&self.key(name)).await,
        };
        removed.map_err(|cause| self.failed("remove", name, cause))
    }
}

/// An upload is a large file that is being written.
pub(crate) struct Upload<'a> {
    store: &'a Store,
    name: &'a str,
    sink: Sink,
}

enum Sink {
    Folder(folder::Upload),
    Bucket(Box<s3::Upload>),
}

impl Upload<'_> {
    pub(crate) async fn write(&mut self, bytes: Bytes) -> Result<(), Error> {
        let written = match &mut self.sink {
            Sink::Folder(upload) => upload.write(bytes).await,
            Sink::Bucket(upload) => upload.write(bytes).await,
        };
        written.map_err(|cause| self.store.failed("write", self.name, cause))
    }

    /// Returns once the file is durable.
    pub(crate) async fn finish(self) -> Result<(), Error> {
        let finished = match self.sink {
            Sink::Folder(upload) => upload.finish().await,
            Sink::Bucket(upload) => upload.finish().await,
        };
        finished.map_err(|cause| self.store.failed("write", self.name, cause))
    }
}

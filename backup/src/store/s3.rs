//! A backup under a prefix of an S3 bucket.

mod settings;

use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::ready};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;

use crate::Cause;

/// S3 takes up to 10,000 pieces of 5 MiB or more, so a file may have 80 GiB.
const PIECE_BYTES: usize = 8 << 20;

/// One piece is sent while the next fills. Parts supply the rest of the parallelism.
const PIECES_IN_FLIGHT: usize = 2;

pub(super) struct Bucket {
    client: Arc<dyn ObjectStore>,
    prefix: Path,
}

impl Bucket {
    pub(super) fn new(
        bucket: &str,
        prefix: &Path,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Bucket, String> {
        // This fails only if the program has chosen a provider already, and then its choice stands.
        #[expect(deprecated, reason = "the post-quantum provider adds minutes of C to each build")]
        let _ = rustls::crypto::ring::default_provider().install_default();

        let client = settings::read(variables)?.with_bucket_name(bucket).build();
        let client = client.map_err(|error| {
            let causes = successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let root = causes.last().unwrap_or(&error);
            format!("cannot set up S3 from the AWS_* variables: {root}")
        })?;
        Ok(Bucket { client: Arc::new(client), prefix: prefix.clone() })
    }

    fn key(&self, name: &str) -> Path {
        name.split_terminator('/').fold(self.prefix.clone(), Path::join)
    }

    pub(super) async fn names(&self, folder: &str, limit: usize) -> Result<Vec<String>, Cause> {
        let folder = self.key(folder);
        let names = self.client.list(Some(&folder)).try_filter_map(|object| {
            let name = object.location.prefix_match(&folder).map(Path::from_iter);
            // Consoles make an empty object to stand for a new folder.
            ready(Ok(name.map(String::from).filter(|name| !name.is_empty())))
        });
        Ok(names.take(limit).try_collect().await?)
    }

    pub(super) async fn size(&self, name: &str) -> Result<Option<u64>, Cause> {
        match self.client.head(&self.key(name)).await {
            Err(Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.size)),
        }
    }

    pub(super) async fn read(&self, name: &str, range: Range<u64>) -> Result<Bytes, Cause> {
        Ok(self.client.get_range(&self.key(name), range).await?)
    }

    pub(super) async fn create(&self, name: &str, bytes: Bytes) -> Result<bool, Cause> {
        let key = self.key(name);
        match self.client.put_opts(&key, bytes.clone().into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. }) => Ok(false),
            // AWS_CONDITIONAL_PUT=disabled, for a server that lacks it.
            Err(Error::NotImplemented { .. }) => {
                let is_free = self.size(name).await?.is_none();
                if is_free {
                    self.client.put(&key, bytes.into()).await?;
                }
                Ok(is_free)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn upload(&self, name: &str) -> Upload {
        let writer =
            BufWriter::with_capacity(Arc::clone(&self.client), self.key(name), PIECE_BYTES);
        Upload(writer.with_max_concurrency(PIECES_IN_FLIGHT))
    }

    pub(super) async fn remove(&self, name: &str) -> Result<(), Cause> {
        match self.client.delete(&self.key(name)).await {
            Err(Error::NotFound { .. }) => Ok(()),
            removed => Ok(removed?),
        }
    }
}

pub(super) struct Upload(BufWriter);

impl Upload {
    pub(super) async fn write(&mut self, bytes: Bytes) -> Result<(), Cause> {
        Ok(self.0.put(bytes).await?)
    }

    pub(super) async fn finish(mut self) -> Result<(), Cause> {
        Ok(self.0.shutdown().await?)
    }
}

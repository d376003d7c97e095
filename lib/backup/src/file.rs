//! The files that a backup's documents name.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use terse_wire::codec;

use crate::document::Hex;
use crate::{Corruption, Error, Store};

/// A `File` is the name, size and hash of one file of a backup.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct File {
    #[serde(rename = "file")]
    pub name: String,
    pub bytes: u64,
    pub sha256: Hex<32>,
}

impl File {
    /// Writes a small file.
    pub(crate) async fn create(store: &Store, name: String, bytes: Vec<u8>) -> Result<Self, Error> {
        let file = Self { name, bytes: bytes.len() as u64, sha256: Hex::sha256(&bytes) };
        store.create(&file.name, bytes.into()).await.map(|_| file)
    }

    /// Reads a file that holds one encoded value.
    pub(crate) async fn decode<T: DeserializeOwned>(&self, store: &Store) -> Result<T, Error> {
        self.check_size(store).await?;
        let value = match store.read_all(&self.name, codec::MAX_BYTES as u64).await? {
            None => Err(Corruption::Missing),
            Some(bytes) if Hex::sha256(&bytes) != self.sha256 => Err(Corruption::Checksum),
            Some(bytes) => codec::decode(&bytes).map_err(Corruption::from),
        };
        value.map_err(|corruption| store.damaged(&self.name, corruption))
    }

    pub(crate) fn is_inside(&self, wanted: &str) -> bool {
        let is_plain = |name: &str| !name.starts_with('.') && !name.contains('/');
        self.name.split_once('/').is_some_and(|(folder, name)| folder == wanted && is_plain(name))
    }

    pub(crate) async fn check_size(&self, store: &Store) -> Result<(), Error> {
        match store.size(&self.name).await? {
            None => Err(store.damaged(&self.name, Corruption::Missing)),
            Some(found) if found == self.bytes => Ok(()),
            Some(found) => {
                Err(store.damaged(&self.name, Corruption::Size { found, expected: self.bytes }))
            }
        }
    }
}

//! The files of a registry that is not part of its catalog, as blocks of updates.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use terse_model::{Registry, registry::RegistryUpdate};

use crate::block::{self, BlockReader};
use crate::document::Hex;
use crate::file::File;
use crate::{Error, Store};

const READ_BYTES: u64 = 8 << 20;

/// A whole registry is written again once it differs from the last in this many updates.
const MAX_UPDATES: usize = 20;

/// The files of one revision of a registry.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RegistryFiles {
    revision: Hex<8>,
    whole: File,
    /// What has changed since `whole`, so that each new key does not copy a million others.
    changes: Option<File>,
}

/// The last whole registry that this process has written, with its file.
pub(crate) type Base = (Arc<Registry>, File);

impl RegistryFiles {
    pub(crate) fn holds(&self, registry: &Registry) -> bool {
        self.revision.0 == registry.revision().0.to_be_bytes()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &File> {
        [&self.whole].into_iter().chain(&self.changes)
    }

    /// Writes a file under `name`: the changes since `base` if they are few, or else a new base.
    pub(crate) async fn write(
        store: &Store,
        name: String,
        registry: &Arc<Registry>,
        base: &mut Option<Base>,
    ) -> Result<Self, Error> {
        let revision = Hex(registry.revision().0.to_be_bytes());
        if let Some((earlier, whole)) = base
            && let updates = registry.updates_since(earlier)
            && updates.len() <= MAX_UPDATES
        {
            let changes = Some(write_updates(store, name, updates).await?);
            return Ok(Self { revision, whole: whole.clone(), changes });
        }
        let whole = write_updates(store, name, registry.updates_since(&Registry::absent())).await?;
        *base = Some((registry.clone(), whole.clone()));
        Ok(Self { revision, whole, changes: None })
    }

    pub(crate) async fn read(&self, store: &Store) -> Result<Arc<Registry>, Error> {
        let mut registry = Registry::absent();
        for file in self.files() {
            file.check_size(store).await?;
            let mut blocks = BlockReader::new(store, &file.name, 0..file.bytes, READ_BYTES);
            while let Some((updates, _)) = blocks.next::<RegistryUpdate>().await? {
                updates.iter().for_each(|update| registry.apply_update(update));
            }
            blocks.check_hash(file.sha256)?;
        }
        Ok(registry.into())
    }
}

async fn write_updates(
    store: &Store,
    name: String,
    updates: Vec<RegistryUpdate>,
) -> Result<File, Error> {
    let pack = |update| block::pack(&[update]).expect("an update has a few megabytes at most").0;
    let bytes = block::compute(move || updates.into_iter().flat_map(pack).collect()).await;
    File::create(store, name, bytes).await
}

//! Takes a backup.

use jiff::Timestamp;
use terse_model::Format;
use terse_wire::codec;

use crate::document;
use crate::file::File;
use crate::manifest::{Kind, MANIFEST, Manifest};
use crate::registry::RegistryFiles;
use crate::unfinished::{self, Names, Unfinished};
use crate::{Error, Event, Run, Source, Stage, Store, Summary, part};

/// Copies `source` to an empty store, or finishes the copy that an earlier run began there.
pub async fn take(store: &Store, source: &impl Source, run: &Run<'_>) -> Result<Summary, Error> {
    take_into(store, source, 0, run).await
}

/// As [`take`], for a full backup in a series. Increments of `chain` can follow it.
pub(crate) async fn take_into(
    store: &Store,
    source: &impl Source,
    chain: u32,
    run: &Run<'_>,
) -> Result<Summary, Error> {
    let begun = Unfinished::claim(store, source, chain).await?;
    match finish(store, source, &begun, run).await {
        // Another run finished first, and has deleted this run's files.
        Err(Error::Damaged { .. }) if store.size(MANIFEST).await?.is_some() => {
            Err(Error::Finished(store.path("")))
        }
        outcome => outcome,
    }
}

/// Tells the cluster of a backup, for the metric of its age.
pub(crate) async fn report(source: &impl Source, began_at: Timestamp, run: &Run<'_>) {
    if let Err(error) = source.record_backup(began_at).await {
        run.warn(format!("the backup is whole, but the cluster could not be told of it: {error}"));
    }
}

async fn finish(
    store: &Store,
    source: &impl Source,
    begun: &Unfinished,
    run: &Run<'_>,
) -> Result<Summary, Error> {
    run.emit(Event::Began(Stage::Copying));
    let completed = begun.completed_parts(store, run).await?;

    let names = Names::new();
    let copy = async |index, (interval, completed)| {
        if let Some(part) = completed {
            return Ok(part);
        }
        let part = part::write(store, names.part(index), source, interval, run).await?;
        document::create(store, &names.receipt(index), Format::FIRST, &part).await?;
        Ok(part)
    };
    let parts = run.each(begun.intervals().zip(completed), copy).await?;

    // The catalog is read last, so that its counters cover every link in the parts.
    let catalog = source.backed_up().await.map_err(Error::Cluster)?;
    // The catalog has a newer format from the moment of an upgrade, before any item can.
    let (format, bytes) = (codec::format_of(&catalog), codec::encode(&catalog));
    let registry = match catalog.registry {
        inline if !inline.is_separate() => None,
        registry => {
            Some(RegistryFiles::write(store, names.registry(), &registry, &mut None).await?)
        }
    };
    let catalog = File::create(store, names.catalog(), bytes).await?;

    let manifest = Manifest {
        id: begun.id,
        kind: Kind::Full,
        parent: None,
        cluster: begun.cluster,
        release: env!("CARGO_PKG_VERSION").to_owned(),
        began_at: begun.began_at,
        finished_at: Timestamp::now(),
        catalog,
        registry,
        parts,
        mark: begun.mark,
    };
    manifest.check(store)?;
    // A backup can take hours, in which a clean-up job may have deleted files.
    run.each(manifest.files(), async |_, file| file.check_size(store).await).await?;
    if !document::create(store, MANIFEST, format, &manifest).await? {
        return Err(Error::Finished(store.path("")));
    }
    if let Err(error) = unfinished::remove_unneeded(store, &manifest, run).await {
        run.warn(format!("the backup is whole, but files that it does not need remain: {error}"));
    }
    report(source, manifest.began_at, run).await;
    Ok(manifest.summary())
}

//! Restores a backup that was checked.

use std::collections::HashSet;

use bytes::Bytes;
use jiff::Timestamp;
use terse_model::Format;
use terse_protocol::{BackedUpCatalog, Item};
use terse_wire::codec;

use crate::document::{self, Hex};
use crate::margin::{self, Marker, RESTORES};
use crate::{Backup, Checked, Error, Event, Margin, Run, Stage, Target};

/// A plan is a restore that has been prepared, and has written nothing yet.
pub struct Plan<'a> {
    backup: &'a Backup<'a>,
    margin: Margin,
    now: Timestamp,
    /// The catalog to initialise the target with, whose counters have been advanced.
    pub catalog: BackedUpCatalog,
    /// The clusters that were restored from this backup before.
    earlier: Vec<Marker>,
}

impl<'a> Plan<'a> {
    pub async fn new(
        Checked(backup): &'a Checked<'a>,
        margin: Margin,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let mut catalog = backup.catalog.clone();
        catalog.counters = margin::skipped(&catalog.counters, margin.ids(backup.newest_at, now));
        let markers = margin::markers(backup.place).await?;
        for marker in &markers {
            let ids = margin.ids(marker.restored_at, now);
            marker.starts().for_each(|(length, id)| catalog.counters.skip_foreign(length, id, ids));
        }
        catalog.counters.jump(rand::random(), now.into());
        Ok(Plan { backup, margin, now, catalog, earlier: markers })
    }

    /// How many other clusters were restored from this backup before `target`.
    pub fn earlier_restores(&self, target: &impl Target) -> usize {
        self.earlier.iter().filter(|marker| marker.cluster.0 != target.cluster().0).count()
    }

    /// Loads the parts that `target` still lacks, and then lets it serve.
    pub async fn execute(&self, target: &impl Target, run: &Run<'_>) -> Result<(), Error> {
        let Backup { place: store, full, catalog, newest_at, .. } = self.backup;
        let manifest = &full.manifest;
        if *newest_at > self.now && self.margin == Margin::ByAge {
            run.warn(
                "this machine's clock is behind the backup's, so its age counts as 0".to_owned(),
            );
        }
        let counters = target.backed_up().counters;
        if let Margin::Exactly(ids) = self.margin
            && !margin::is_past(&counters, &catalog.counters, ids)
        {
            return Err(Error::SkippedFewer(ids));
        }
        let cluster = Hex(target.cluster().0);
        let marker = Marker::new(cluster, &counters, &self.earlier, self.margin, self.now);
        let is_writable = self.write_marker(marker, run).await?;

        // A receipt is an empty file beside the marker. It says that a part is durable in this
        // cluster.
        let receipt = |index: usize| format!("{RESTORES}/{cluster}.{index:05}.loaded");
        let receipts: HashSet<_> = store.list(RESTORES).await?.into_iter().collect();
        let parts = manifest.parts.len();
        run.emit(Event::Began(Stage::Loading));
        match (0..parts).filter(|&index| receipts.contains(&receipt(index))).count() {
            0 => {}
            done => run.emit(Event::Resumed { done, parts }),
        }
        let load = async |items: Vec<Item>| {
            let size = if run.has_rate { codec::size(&items) as u64 } else { 0 };
            run.throttle.charge(size, run.throttle.wait().await);
            target.load(items).await.map_err(Error::Cluster)
        };
        let load_part = async |_, index: usize| {
            let part = &manifest.parts[index];
            let mut progress = run.progress(part.interval());
            if receipts.contains(&receipt(index)) {
                progress.reach(part.interval().last, part.links);
                return Ok(());
            }
            self.backup.read_part(part, progress, &load).await?;
            if is_writable {
                // If the receipt is not written, the part is only loaded again.
                store.create(&receipt(index), Bytes::new()).await.ok();
            }
            Ok(())
        };
        run.each(0..parts, load_part).await?;
        target.finish().await.map_err(Error::Cluster)?;

        if is_writable {
            // Nothing reads the receipts again, so it does no harm if they stay.
            run.each(0..parts, async |_, index| store.remove(&receipt(index)).await).await.ok();
        }
        Ok(())
    }

    /// Writes the marker before the cluster can issue a code, and returns whether that succeeded.
    ///
    /// Each restore writes its own marker and then reads the others, so of two concurrent restores
    /// at least one sees the other.
    async fn write_marker(&self, new: Marker, run: &Run<'_>) -> Result<bool, Error> {
        let store = self.backup.place;
        let written = document::create(store, &new.name(), Format::FIRST, &new).await;
        let markers = margin::markers(store).await?;
        let (own, others): (Vec<_>, Vec<_>) =
            markers.iter().partition(|it| it.cluster == new.cluster);
        let ours = own.first().copied().unwrap_or(&new);
        if let Some(other) = others.iter().find(|other| ours.collides_with(other)) {
            return Err(Error::Collision(store.path(&other.name())));
        }
        if let (Err(error), []) = (&written, &own[..]) {
            run.warn(format!(
                "{error}; another restore of this backup will not know of this one, and only chance \
                 will keep their codes apart"
            ));
        }
        Ok(written.is_ok())
    }
}

//! Keeps a place small: merges old increments, and removes what no restore needs.
//!
//! A continuous backup writes tens of thousands of increments a day. Those of a past minute are
//! merged into one, then those of a past hour, and then those of a past day, so a restore reads about
//! a hundred and one more for each day. A merge keeps every version with its time.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use terse_model::{Format, Interval};

use crate::document;
use crate::increment::Increment;
use crate::increment::file::{UpdateMerger, UpdateWriter};
use crate::increment::name::{LEVEL_SPANS, Name};
use crate::manifest::{DATA, MANIFEST};
use crate::series::{self, Series};
use crate::unfinished::UNFINISHED;
use crate::update::drop_superseded;
use crate::{Error, Run, Store};

/// A file that a merge has replaced stays at least this long, for a restore that is reading it.
const GRACE: Duration = Duration::from_hours(6);

/// The most increments that are merged at once, since each takes memory.
const MAX_MERGED: usize = 128;

/// Merges and removes. With `keep`, it also removes what only a restore to an earlier time needs.
pub(crate) async fn tidy(
    place: &Store,
    keep: Option<Duration>,
    now: Timestamp,
    run: &Run<'_>,
) -> Result<(), Error> {
    let mut series = Series::list(place).await?;
    if let Some(keep) = keep {
        remove_old_fulls(place, &mut series, now - keep, run).await?;
    }
    for (level, span) in LEVEL_SPANS.into_iter().enumerate().skip(1) {
        let (span, needed) = (span.as_secs().cast_signed(), needed(&series));
        let period = |time: Timestamp| time.as_second().div_euclid(span);
        let belong_together = |a: &Name, b: &Name| {
            a.chain == b.chain && b.after <= a.until && period(a.began_at) == period(b.began_at)
        };
        for group in needed.chunk_by(belong_together).flat_map(|it| it.chunks(MAX_MERGED)) {
            if group.len() > 1 && period(group[0].began_at) < period(now) {
                let merged = merge(place, group, level, now, run).await?;
                series.files.extend(["json", "zst"].map(|it| (merged, merged.with(it))));
            }
        }
    }
    remove_unneeded(place, &series, now, run).await
}

/// Returns the increments that a restore from some full backup would read, in order.
fn needed(series: &Series) -> Vec<Name> {
    let mut needed = Vec::from_iter(series.fulls.iter().flat_map(|full| series.after(full)));
    needed.sort_by_key(|name| (name.chain, name.end(), name.run));
    needed.dedup();
    needed
}

async fn merge(
    place: &Store,
    names: &[Name],
    level: usize,
    now: Timestamp,
    run: &Run<'_>,
) -> Result<Name, Error> {
    let mut increments =
        run.each(names, async |_, name| Increment::read(place, name).await).await?;
    let after = names.iter().map(|name| name.after).min().expect("there are several");
    let name =
        Name { level, after, written_at: now, run: rand::random(), ..names[names.len() - 1] };
    let file_name = name.with("zst");
    let mut writer = UpdateWriter::create(place, &file_name).await?;
    let mut merger =
        UpdateMerger::new(place, increments.iter().map(|it| &it.updates), Interval::RING);
    loop {
        let (updates, reached) = merger.next(Interval::RING.last).await?;
        writer.write(drop_superseded(updates)).await?;
        if reached == Interval::RING.last {
            break;
        }
    }
    let (versions, update_bytes, updates) =
        (writer.versions, writer.update_bytes, writer.finish().await?);
    let last = increments.pop().expect("there are several");
    let merged = Increment { versions, update_bytes, updates, ..last };
    document::create(place, &name.document(), Format(2), &merged).await?;
    Ok(name)
}

/// Removes the full backups before the newest one that began by `horizon`.
async fn remove_old_fulls(
    place: &Store,
    series: &mut Series,
    horizon: Timestamp,
    run: &Run<'_>,
) -> Result<(), Error> {
    let first_kept = series.fulls.iter().rposition(|full| full.manifest.began_at <= horizon);
    series.fulls.drain(..first_kept.unwrap_or(0));
    let Some(oldest) = series.fulls.first() else { return Ok(()) };
    for &number in series.numbers.iter().filter(|number| **number < oldest.number) {
        let store = series::store_of(place, number);
        // The manifest goes first and the announcement last, so that the next run can finish this.
        store.remove(MANIFEST).await?;
        let files = store.list(DATA).await?.into_iter().chain([UNFINISHED.to_owned()]);
        run.each(files, async |_, name| store.remove(&name).await).await?;
        store.remove_empty_folders(DATA).await;
        place.remove(&series::announcement(number)).await?;
    }
    Ok(())
}

async fn remove_unneeded(
    place: &Store,
    series: &Series,
    now: Timestamp,
    run: &Run<'_>,
) -> Result<(), Error> {
    let (Some(oldest), needed) = (series.fulls.first(), needed(series)) else { return Ok(()) };
    let increments = run.each(&needed, async |_, name| Increment::read(place, name).await).await?;
    let mut kept = HashSet::<_>::from_iter(needed.iter().map(Name::document));
    kept.extend(increments.iter().flat_map(Increment::files).map(|file| file.name.clone()));
    let is_due = |name: &Name| {
        let is_before_all = name.began_at < oldest.manifest.began_at;
        // An increment after a gap is not needed, but is not replaced either.
        let replacement = needed.iter().find(|it| it.chain == name.chain && it.end() >= name.end());
        is_before_all
            || replacement.is_some_and(|it| it.written_at.max(name.written_at) + GRACE < now)
    };
    let doomed = series.files.iter().filter(|(name, file)| !kept.contains(file) && is_due(name));
    let (documents, others): (Vec<_>, Vec<_>) =
        doomed.partition(|(name, it)| *it == name.document());
    for files in [documents, others] {
        run.each(files, async |_, (_, file)| place.remove(file).await).await?;
    }
    Ok(())
}

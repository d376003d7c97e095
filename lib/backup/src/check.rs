//! Reads a whole backup, to find out whether it can be restored.

use crate::{Backup, Error, Event, Run, Stage, margin, part};

/// `Checked` is a backup that has been read in full and found intact.
pub struct Checked<'a>(pub Backup<'a>);

/// Verifies a backup without writing. Quick checks come first, since reading the parts can take
/// hours.
pub async fn check<'a>(backup: Backup<'a>, run: &Run<'_>) -> Result<Checked<'a>, Error> {
    let Backup { place, full, increments, .. } = &backup;
    run.each(full.manifest.files(), async |_, file| file.check_size(&full.store).await).await?;
    let updates = || increments.iter().map(|increment| &increment.updates);
    run.each(updates(), async |_, updates| updates.file.check_size(place).await).await?;
    margin::markers(place).await?;

    run.emit(Event::Began(Stage::Checking));
    let read = async |_, index: usize| {
        let part = &full.manifest.parts[index];
        part::read(&full.store, part, run.progress(part.interval()), async |_, _| Ok(())).await
    };
    run.each(0..full.manifest.parts.len(), read).await?;
    run.each(updates(), async |_, updates| updates.check(place, drop).await).await?;
    Ok(Checked(backup))
}

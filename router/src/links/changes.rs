//! Reads changes together with the versions that they wrote.

use terse_model::{EventKind, OwnerId};
use terse_protocol::{
    Record,
    changelog::{ChangeFilter, Gap, LinkChange, Logged, Place},
};

use super::Links;
use crate::cluster::UnavailableReason;

/// The versions that are fetched at once, by which a page may exceed its size.
const VERSIONS_AT_ONCE: usize = 128;

/// A page of changes, each with its version if that is a link and is still kept.
pub(crate) struct Changes {
    pub changes: Vec<(Logged<LinkChange>, Option<Record>)>,
    pub next: Place,
    pub has_more: bool,
}

/// The limits of a page of changes.
#[derive(Clone, Copy)]
pub(crate) struct PageSize {
    pub changes: usize,
    /// The text of its links.
    pub bytes: usize,
}

impl Links {
    /// Reads the changes after `after` to one owner's links, or to everybody's.
    pub async fn changes(
        &self,
        after: Place,
        owner: Option<OwnerId>,
        size: PageSize,
    ) -> Result<Result<Changes, Gap>, UnavailableReason> {
        let filter = ChangeFilter { owner, operation: None };
        let found = match self.client.changes(after, filter, size.changes).await? {
            Ok(found) => found,
            Err(gap) => return Ok(Err(gap)),
        };
        let (next, has_more) = (found.next, found.has_more());
        let (mut page, mut bytes) = (Changes { changes: Vec::new(), next, has_more }, 0);
        for part in found.changes.chunks(VERSIONS_AT_ONCE) {
            let has_link =
                |it: &Logged<LinkChange>| it.change.kind_for(owner) != EventKind::Deleted;
            let wanted = part.iter().filter(|it| has_link(it)).map(|it| it.change.id.clone());
            let mut records = self.client.versions(&Vec::from_iter(wanted)).await?.into_iter();
            for logged in part {
                let record = if has_link(logged) { records.next().flatten() } else { None };
                bytes +=
                    record.as_ref().and_then(Record::link).map_or(0, |it| it.approximate_bytes());
                page.changes.push((logged.clone(), record));
                if bytes >= size.bytes {
                    return Ok(Ok(Changes { next: logged.place, has_more: true, ..page }));
                }
            }
        }
        Ok(Ok(page))
    }
}

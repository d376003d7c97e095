//! Imports links. Sending an item again is harmless: one with a code finds its link under that
//! code, and one without finds it through a claim.

use futures_util::future::join_all;
use terse_api::{ImportOptions, ImportOutcome, PortableLink};
use terse_model::{Key, Link, OwnerId, Shape, Version};
use terse_protocol::{Action, Body, Claim, Former, Record, Verb, VersionId};

use super::{
    Caller, Links, ServiceError, chosen::ChosenCode, claim, create::PasswordBudget,
    import_item::ImportItem, operation::Operation, validate::Naming,
};
use crate::time_slice::TimeSlice;

const TAKEN: &str = "code: is taken";
const DELETED: &str = "code: its link has been deleted here; overwrite to bring it back";
const ERASED: &str = "code: its link has been erased here, which no import undoes";
const CHANGED_AND_DELETED: &str = "code: its link was changed here after this row was made, and then deleted; undo the delete, or force to bring back the row";
const CHANGED: &str =
    "code: its link has been changed here since this row was made; force to replace it anyway";

/// What an import did with one item.
pub(crate) struct ImportedItem {
    /// The link's key, or `None` if this is a dry run and the code would be generated.
    pub key: Option<Key>,
    pub outcome: ImportOutcome,
}

impl Links {
    /// Imports `links`, each with the owner that it names. Returns a result for each, in order.
    pub async fn import(
        &self,
        caller: Caller<'_>,
        links: Vec<Result<(PortableLink, Option<OwnerId>), ServiceError>>,
        options: ImportOptions,
    ) -> Vec<Result<ImportedItem, ServiceError>> {
        let (mut items, mut passwords) =
            (Vec::with_capacity(links.len()), PasswordBudget::default());
        let mut slice = TimeSlice::begin();
        for link in links {
            let check = async {
                let (link, owner) = link?;
                passwords.take(&link.password)?;
                self.validate_import(caller, link, owner).await
            };
            items.push(check.await);
            slice.yield_if_expired().await;
        }
        let import =
            &Import { operation: Operation::for_batch(self, caller.author), caller, options };
        let each = items.into_iter().map(|item| async move {
            let item = item?;
            match &item.naming {
                Naming::Chosen(chosen) => import.keep(&item, chosen).await,
                // Boxed, so that the future of each link with a code stays small.
                Naming::Generated(shape) => Box::pin(import.generate(&item, *shape)).await,
            }
        });
        join_all(each).await
    }
}

struct Import<'a> {
    operation: Operation<'a>,
    caller: Caller<'a>,
    options: ImportOptions,
}

impl Import<'_> {
    /// Imports a link under the code that it came with.
    async fn keep(
        &self,
        item: &ImportItem,
        chosen: &ChosenCode,
    ) -> Result<ImportedItem, ServiceError> {
        let (operation, scan) = (&self.operation, self.caller.queue_for_scanner);
        operation.check_neighbours(self.caller, item.link.owner, item.domain, chosen).await?;
        let (key, origin) = (Key { domain: item.domain, code: chosen.code.clone() }, chosen.origin);
        // Most codes are free, so a real run writes without having looked.
        let limits = operation.links.limits_for(self.caller, item.link.owner, item.domain);
        let must_look = self.options.dry_run || item.lacks_password || !matches!(limits, Ok(None));
        let mut found = if must_look { operation.read(&key).await?.map(Box::new) } else { None };
        let outcome = loop {
            operation.check_time()?;
            let over = found.as_ref().map(|record| record.version);
            let owner_before = found.as_ref().and_then(|it| it.link()).map(|link| link.owner);
            let tombstone = found.as_deref().filter(|it| item.brings_back(it));
            let visits_used = item.visits_used.max(tombstone.map_or(0, |it| it.visits_used));
            let deleted = tombstone.filter(|it| it.attribution().verb != Verb::Undo).cloned();
            let Some((link, outcome)) = self.decide(item, found)? else {
                break ImportOutcome::Unchanged;
            };
            if let Some(tombstone) = deleted.filter(|_| !self.options.force) {
                self.check_last_version(item, &key, &tombstone).await?;
            }
            let _permit = match owner_before == Some(link.owner) {
                false => operation.admit(self.caller, link.owner, item.domain).await?,
                true => None,
            };
            if self.options.dry_run {
                break outcome;
            }
            let action = Action::Import { origin, over, link, visits_used };
            match operation.write(&key, operation.next_request(), action, scan).await? {
                Ok(_) => break outcome,
                Err(in_the_way) => found = in_the_way,
            }
        };
        Ok(ImportedItem { key: Some(key), outcome })
    }

    /// Decides what to write in the place of `found`, if anything.
    fn decide(
        &self,
        item: &ImportItem,
        found: Option<Box<Record>>,
    ) -> Result<Option<(Link, ImportOutcome)>, ServiceError> {
        let Some(record) = found else { return Ok(Some((item.as_new()?, ImportOutcome::Created))) };
        let conflict = match &record.body {
            _ if !self.caller.may_see(record.owner()) => TAKEN,
            Body::Tombstone { former: Former::Erased, .. } => ERASED,
            Body::Tombstone { .. } if !record.origin.is_chosen() && !item.brings_back(&record) => {
                "code: was generated here and deleted, and comes back only with its last destination"
            }
            Body::Tombstone { .. } if !self.caller.may_replace(&record) => TAKEN,
            Body::Tombstone { .. } if self.may_bring_back(&record) => {
                let mut link = item.as_new()?;
                link.options.blocked |= record.is_blocked() && !self.options.force;
                return Ok(Some((link, ImportOutcome::Created)));
            }
            Body::Tombstone { .. } => DELETED,
            Body::Link(link) if self.options.overwrite => {
                match item.applied_to(self.caller, link, record.visits_used)? {
                    Some(_) if item.is_older_than(link) && !self.options.force => CHANGED,
                    link => return Ok(link.map(|link| (link, ImportOutcome::Overwritten))),
                }
            }
            Body::Link(link) if link.destination == item.link.destination => return Ok(None),
            Body::Link(_) => "code: exists with another destination; overwrite to replace that",
        };
        Err(ServiceError::conflict(conflict))
    }

    /// Refuses to bring back a deleted link without the edits that it got after the item was made.
    async fn check_last_version(
        &self,
        item: &ImportItem,
        key: &Key,
        tombstone: &Record,
    ) -> Result<(), ServiceError> {
        let id = VersionId { key: key.clone(), version: Version(tombstone.version.0 - 1) };
        let last = self.operation.links.client.versions(&[id]).await?.pop().flatten();
        let Some(link) = last.as_ref().and_then(Record::link) else { return Ok(()) };
        if item.is_older_than(link) && item.applied_to(self.caller, link, u64::MAX)?.is_some() {
            return Err(ServiceError::conflict(CHANGED_AND_DELETED));
        }
        Ok(())
    }

    /// A link that somebody deleted comes back only on request, unlike one whose import was undone.
    fn may_bring_back(&self, tombstone: &Record) -> bool {
        self.options.overwrite || tombstone.attribution().verb == Verb::Undo
    }

    /// Imports a link that came without a code.
    async fn generate(
        &self,
        item: &ImportItem,
        shape: Shape,
    ) -> Result<ImportedItem, ServiceError> {
        let (operation, mut refused_requests) = (&self.operation, Vec::new());
        let link = item.as_new()?;
        let claim_id = claim::id_for_row(&item.link, item.domain, &item.import_key);
        let created = |key| Ok(ImportedItem { key, outcome: ImportOutcome::Created });
        let admit = || operation.admit(self.caller, item.link.owner, item.domain);
        loop {
            let (intent, is_own) = if self.options.dry_run {
                // A real run would replace a refused intent, and create a link.
                let stored = operation.stored_intent(claim_id).await?;
                let Some(intent) = stored.filter(|_| refused_requests.is_empty()) else {
                    return admit().await.and(created(None));
                };
                (intent, false)
            } else {
                let own = operation.new_intent(item.domain, &item.naming, None).await?;
                let claim = Claim { fingerprint: Default::default(), intent: Some(own.clone()) };
                // The claim never expires, since an import may be rerun at any time.
                let intent = operation.claim(claim_id, claim, None, &refused_requests).await?;
                let is_own = intent == own;
                if !is_own {
                    operation.links.client.put_back_code(shape, &own.key);
                }
                (intent, is_own)
            };
            let found = if is_own { None } else { operation.read(&intent.key).await? };
            match found.map(|record| (intent.has_made(&record), record)) {
                Some((true, record)) if record.link().is_some() => {
                    let outcome = ImportOutcome::Unchanged;
                    return Ok(ImportedItem { key: Some(intent.key), outcome });
                }
                Some((true, record)) if record.is_erased() => {
                    return Err(ServiceError::conflict(ERASED));
                }
                Some((true, record)) if !self.may_bring_back(&record) => {
                    return Err(ServiceError::conflict(DELETED));
                }
                // The link was deleted, or a chosen code took its place. Both need a new code.
                Some(_) => {}
                None if self.options.dry_run => return admit().await.and(created(None)),
                None => {
                    let _permit = admit().await?;
                    let (link, visits_used) = (link.clone(), item.visits_used);
                    let action =
                        Action::Import { origin: intent.origin, over: None, link, visits_used };
                    let scan = self.caller.queue_for_scanner;
                    if operation.write(&intent.key, intent.request, action, scan).await?.is_ok() {
                        return created(Some(intent.key));
                    }
                }
            }
            refused_requests.push(intent.request);
        }
    }
}

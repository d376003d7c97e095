//! Operations on many links at once: listing and bulk changes.

use std::collections::BTreeSet;

use http::StatusCode;
use terse_api::{self as api, BulkAction, BulkStep, FieldError, LinkPage, LinkQuery};
use terse_model::{OwnerId, OwnerName, Role, Tag};
use terse_protocol::{Cursor, OperationId, Query, Selection, Words};

use super::{Action, Paging, Service, ServiceError, cursor::List, redact_keys, subject::Subject};
use crate::links::{BulkChange, Links, Step, StoredLink};

impl Service<'_> {
    /// Returns how many nodes send a part of each page.
    pub fn sources(&self) -> usize {
        let ranges = self.links.cluster().ranges.all();
        ranges.iter().map(|range| range.leader()).collect::<BTreeSet<_>>().len()
    }

    pub async fn list_links(&self, query: LinkQuery) -> Result<LinkPage, ServiceError> {
        self.authorize(Action::ListLinks)?;
        let (links, next) = self.page(query).await?;
        let totals = self.totals(links.iter().map(StoredLink::subject).collect()).await;
        let links = links.iter().zip(totals).map(|(it, clicks)| self.show(it, clicks)).collect();
        Ok(LinkPage::new(links, next))
    }

    pub(super) async fn page(
        &self,
        query: LinkQuery,
    ) -> Result<(Vec<StoredLink>, Option<String>), ServiceError> {
        let selection = self.selection_of(&query)?;
        let (list, wanted) = match query.state {
            None => (List::Links, Query::Links(selection)),
            Some(_) => {
                self.links.check_version("state", Links::HISTORY)?;
                (List::Deleted, Query::Deleted(selection))
            }
        };
        let paging = Paging { limit: query.limit, cursor: query.cursor };
        let after = list.position(paging.cursor.as_deref(), |bytes| Some(Cursor(bytes)))?;
        let (links, next) = self.links.page(wanted, after, paging.limit()?, false).await?;
        Ok((links, next.map(|Cursor(bytes)| list.cursor(&bytes))))
    }

    pub(super) fn selection_of(&self, query: &LinkQuery) -> Result<Selection, ServiceError> {
        let words = Words::parse(query.q.as_deref().unwrap_or_default()).ok_or_else(|| {
            FieldError::new("q", format_args!("is longer than {} bytes", Words::MAX_BYTES))
        })?;
        Ok(Selection { words, ..self.select(&query.tag, &query.owner, &query.domain)? })
    }

    pub async fn change_links(&self, bulk: api::Bulk) -> Result<BulkStep, ServiceError> {
        self.authorize(Action::ChangeLinks)?;
        if bulk.tag.is_none() && bulk.owner.is_none() {
            return Err(FieldError::new("tag", "is required, unless owner is given").into());
        }
        let selection = self.select(&bulk.tag, &bulk.owner, &bulk.domain)?;
        let (operation, after) = bulk_position(bulk.cursor.as_deref())?;
        let caller = self.caller_in(operation.or(bulk.operation.map(Into::into)));
        let change = match (bulk.action, bulk.to.as_deref()) {
            (BulkAction::Transfer, Some(to)) => BulkChange::Transfer(self.recipient("to", to)?),
            (BulkAction::Transfer, None) => return Err(FieldError::new("to", "is required").into()),
            (_, Some(_)) => return Err(FieldError::new("to", "is only for a transfer").into()),
            (BulkAction::Delete, None) => BulkChange::Delete,
            (action, None) => BulkChange::SetDisabled(action == BulkAction::Disable),
        };
        let verb = bulk.action.as_str();
        let shown = |text: Option<String>| text.map(|text| redact_keys(text.trim()).into_owned());
        let (tag, owner, domain) = (shown(bulk.tag), shown(bulk.owner), shown(bulk.domain));
        if !bulk.dry_run {
            self.audit.begin([Subject::Selection { verb, tag, owner, domain, to: shown(bulk.to) }]);
        }

        let Step { examined, changed, next } =
            self.links.bulk(caller, selection, change, bulk.dry_run, after).await?;
        if !bulk.dry_run {
            let names = changed.iter().map(|key| self.name(key)).collect();
            self.audit.record_links(verb, names, StatusCode::OK);
        }
        let next = next?.map(|after| bulk_cursor(caller.author.operation, after));
        let mut step = BulkStep::new(changed.len() as u64, examined, next);
        step.operation = caller.author.operation.filter(|_| !bulk.dry_run).map(Into::into);
        Ok(step)
    }

    /// Returns the owner whose links a call is about, or `None` for an admin who names none.
    pub(super) fn selected_owner(
        &self,
        name: &Option<String>,
    ) -> Result<Option<OwnerId>, ServiceError> {
        let owner = name.as_deref().map(|name| self.owner_named(name)).transpose()?;
        Ok(if self.principal.role == Role::Admin { owner } else { Some(self.owner()) })
    }

    /// Builds a selection. Only an admin's can include the links of other owners.
    fn select(
        &self,
        tag: &Option<String>,
        owner: &Option<String>,
        domain: &Option<String>,
    ) -> Result<Selection, ServiceError> {
        let domain = domain.as_deref().map(|it| self.links.domain_named(self.caller(), Some(it)));
        let tag = tag.as_deref().map(Tag::parse).transpose();
        Ok(Selection {
            owner: self.selected_owner(owner)?,
            tag: tag.map_err(|error| FieldError::new("tag", error))?,
            domain: domain.transpose()?.map(|id| self.caller().check_domain(id)).transpose()?,
            among: self.principal.domains.clone(),
            words: Words::default(),
        })
    }

    pub(super) fn owner_named(&self, name: &str) -> Result<OwnerId, ServiceError> {
        let owner = self.find_owner(&parse_owner(name)?)?;
        owner.ok_or_else(|| FieldError::new("owner", "is not the name of any owner").into())
    }

    /// Looks up an owner by name. Only an admin learns which owners exist.
    pub(super) fn find_owner(&self, name: &OwnerName) -> Result<Option<OwnerId>, ServiceError> {
        match self.with_registry(|registry| registry.owner_named(name).map(|owner| owner.id)) {
            owner if owner == Some(self.owner()) || self.principal.role == Role::Admin => Ok(owner),
            _ => Err(ServiceError::Forbidden("only an admin may name another owner")),
        }
    }
}

pub(super) fn parse_owner(name: &str) -> Result<OwnerName, FieldError> {
    OwnerName::parse(name).map_err(|error| FieldError::new("owner", error))
}

/// Returns the operation of a bulk change, and the place that it has reached.
fn bulk_position(
    cursor: Option<&str>,
) -> Result<(Option<OperationId>, Option<Cursor>), FieldError> {
    match List::Bulk.decode(cursor) {
        Ok(position) => Ok(position.unzip()),
        Err(_) => Ok((None, List::Links.position(cursor, |bytes| Some(Cursor(bytes)))?)),
    }
}

/// Without an operation it is the cursor of a list, which routers of both releases understand.
fn bulk_cursor(operation: Option<OperationId>, after: Cursor) -> String {
    match operation {
        Some(operation) => List::Bulk.encode(&(operation, after)),
        None => List::Links.cursor(&after.0),
    }
}

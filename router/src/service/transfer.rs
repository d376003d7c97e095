//! Imports and exports.

use std::collections::HashMap;

use http::StatusCode;
use terse_api::{
    ExportPage, FieldError, ImportOptions, ImportOutcome, Imported, LinkQuery, OperationId,
    PortableLink,
};
use terse_model::{Format, Interval, OwnerId, Position, RegistryCommand, Role};
use terse_protocol::{Cursor, RangeScan};

use super::{
    Action, Paging, Service, ServiceError, cursor::List, lists::parse_owner, subject::Subject,
};
use crate::{
    cluster::UnavailableReason,
    links::{ImportedItem, StoredLink},
};

/// Stands in a dry run for an owner that a real one would make.
const PENDING_OWNER: OwnerId = OwnerId(u32::MAX);

/// The most parts into which an export can be divided.
const MAX_PARTS: u32 = 256;

/// The first cluster version whose nodes can scan a range.
const RANGE_SCANS: Format = Format(2);

/// A `Part` is what remains of one part of an export: the links after `after`, up to `last`.
struct Part {
    after: Cursor,
    last: Position,
}

impl Part {
    /// Reads `N/M`, which begins a part, or a part's `next`. Returns `None` for any other cursor.
    fn parse(cursor: &str) -> Result<Option<Self>, FieldError> {
        let Some((nth, count)) = cursor.split_once('/') else {
            let read = |bytes: Vec<u8>| {
                let (last, after) = bytes.split_first_chunk()?;
                Some(Self {
                    after: Cursor(after.into()),
                    last: Position(u64::from_be_bytes(*last)),
                })
            };
            return Ok(List::ExportPart.position(Some(cursor), read).unwrap_or_default());
        };
        let interval = || {
            let count = count.parse().ok().filter(|count| (1..=MAX_PARTS).contains(count))?;
            Interval::tiles(count).nth(nth.parse::<usize>().ok()?.checked_sub(1)?)
        };
        let Interval { first, last } = interval().ok_or_else(|| {
            FieldError::new("cursor", format_args!("must be a part N/M, of at most {MAX_PARTS}"))
        })?;
        Ok(Some(Self { after: Cursor::before(first), last }))
    }

    fn cursor(&self) -> String {
        List::ExportPart.cursor(&[&self.last.0.to_be_bytes()[..], &self.after.0].concat())
    }
}

impl Service<'_> {
    /// Returns a result for each link, and the operation that the call was part of.
    pub async fn import_links(
        &self,
        links: Vec<Result<PortableLink, FieldError>>,
        options: ImportOptions,
    ) -> Result<(Vec<Result<Imported, ServiceError>>, Option<OperationId>), ServiceError> {
        self.authorize(Action::ImportLinks)?;
        if options.force && !options.overwrite {
            return Err(FieldError::new("force", "needs overwrite").into());
        }
        let count = links.iter().flatten().count();
        self.limit_creates(count)?;
        if !options.dry_run {
            self.audit.begin([Subject::Count { count }]);
        }
        let (mut owned, mut owners) = (Vec::with_capacity(links.len()), HashMap::new());
        for link in links {
            let with_owner = async {
                let mut link = link?;
                let Some(name) = link.owner.take() else { return Ok((link, None)) };
                let owner = match owners.get(&name) {
                    Some(known) => *known,
                    None => {
                        self.owner_of_import(&name, link.is_exported(), options.dry_run).await?
                    }
                };
                owners.insert(name, owner);
                Ok((link, Some(owner)))
            };
            match with_owner.await {
                // Each of the other items would wait as long.
                Err(error @ ServiceError::Unavailable(_)) => return Err(error),
                item => owned.push(item),
            }
        }
        let caller = self.caller_in(options.operation.map(Into::into));
        let results = self.links.import(caller, owned, options).await;

        let (mut made, mut overwritten) = (Vec::new(), Vec::new());
        let result = |(item, result)| match result {
            Ok(ImportedItem { key, outcome }) => {
                let names = key.iter().filter(|_| !options.dry_run).map(|key| self.name(key));
                match outcome {
                    ImportOutcome::Created => made.extend(names),
                    ImportOutcome::Overwritten => overwritten.extend(names),
                    ImportOutcome::Unchanged => {}
                }
                Ok(Imported::new(key.map(|key| key.code.to_string()), outcome))
            }
            Err(error) => Err(self.audit.record_failure(item, error)),
        };
        let results = results.into_iter().enumerate().map(result).collect();
        self.audit.record_links("import", made, StatusCode::CREATED);
        self.audit.record_links("overwrite", overwritten, StatusCode::OK);
        self.audit.omit_request_line();
        Ok((results, caller.author.operation.filter(|_| !options.dry_run).map(Into::into)))
    }

    /// Returns the owner that an item names. An admin's import creates one that does not exist. An
    /// export must come back whole, even if it has two names that differ only by case.
    async fn owner_of_import(
        &self,
        name: &str,
        is_exported: bool,
        dry_run: bool,
    ) -> Result<OwnerId, ServiceError> {
        let name = parse_owner(name)?;
        if let Some(owner) = self.find_owner(&name)? {
            return Ok(owner);
        }
        if !is_exported {
            self.check_name_is_free("owner", &name)?;
        }
        if dry_run {
            return Ok(PENDING_OWNER);
        }
        self.apply_command(RegistryCommand::ImportOwner(name.clone())).await??;
        Ok(self.find_owner(&name)?.ok_or(UnavailableReason::NoLeader)?)
    }

    /// Exports one page of links. Unlike a list, it fails if a link's clicks cannot be read.
    pub async fn export_links(&self, query: LinkQuery) -> Result<ExportPage, ServiceError> {
        self.authorize(Action::ExportLinks)?;
        if query.state.is_some() {
            return Err(FieldError::new("state", "cannot be given in an export").into());
        }
        let (links, next) = match query.cursor.as_deref().map_or(Ok(None), Part::parse)? {
            Some(part) => self.page_of_part(query, part).await?,
            None => self.page(query).await?,
        };
        let totals =
            self.links.client.totals(links.iter().map(StoredLink::subject).collect()).await;
        let export = |(stored, counted): (&StoredLink, Result<u64, _>)| {
            let StoredLink { key, link, origin, visits_used, .. } = stored;
            let hash =
                link.options.password.as_ref().filter(|_| self.principal.role == Role::Admin);
            Ok::<_, UnavailableReason>(PortableLink {
                clicks: Some(stored.with_imported(counted?)),
                password_hash: hash.map(|hash| hash.0.clone()),
                ..self.describe(|it| it.portable(key, link, *origin, *visits_used))
            })
        };
        Ok(ExportPage::new(links.iter().zip(totals).map(export).collect::<Result<_, _>>()?, next))
    }

    async fn page_of_part(
        &self,
        query: LinkQuery,
        Part { after, last }: Part,
    ) -> Result<(Vec<StoredLink>, Option<String>), ServiceError> {
        self.links.check_version("cursor", RANGE_SCANS)?;
        let scan = RangeScan { selection: self.selection_of(&query)?, last };
        let limit = Paging { limit: query.limit, cursor: None }.limit()?;
        let (links, next) = self.links.scan(scan, after, limit).await?;
        Ok((links, next.map(|after| Part { after, last }.cursor())))
    }
}

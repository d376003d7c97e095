//! `terse export --from-backup`, which reads links from a backup and needs no cluster.

use std::cell::RefCell;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use terse_api::{DEFAULT_DOMAIN, Describer, PortableLink};
use terse_backup::{Backup, Error, Event, Location, Run};
use terse_client::LinkQuery;
use terse_model::{BaseUrl, Code, DomainId, HostName, Interval, Key, OwnerName, Registry, Tag};
use terse_protocol::clicks::{Incarnation, Rollup, Subject};
use terse_protocol::{Item, Record, Selection};

use crate::error::usage;
use crate::output;
use crate::settings::{backup_store, moment};

/// The parts that are read at once.
const PARALLEL: NonZeroUsize = NonZeroUsize::new(4).expect("it is not 0");

/// The flags with which an export reads a backup.
#[derive(clap::Args)]
#[command(next_help_heading = "From a backup")]
pub struct BackupArgs {
    /// Read the backup in this folder or at s3://BUCKET/PREFIX, and not a cluster
    #[arg(long, value_name = "SOURCE", conflicts_with = "stream")]
    pub from_backup: Option<Location>,

    /// The links as they were at this time, such as 2030-01-31T12:00:00Z, or this long ago
    #[arg(long, value_name = "TIME", requires = "from_backup", value_parser = moment::parse)]
    at: Option<Timestamp>,

    /// Only the link with this code, on --domain or else on the default domain
    #[arg(long, requires = "from_backup", value_parser = Code::parse)]
    code: Option<Code>,

    /// The default domain's URL, for the column short_url; a backup does not hold it
    #[arg(long, value_name = "URL", default_value = "http://localhost")]
    base_url: BaseUrl,
}

impl BackupArgs {
    pub fn is_one_link(&self) -> bool {
        self.code.is_some()
    }

    /// Passes the links that `query` selects to `take`, a few at a time.
    pub async fn read(
        &self,
        source: &Location,
        query: &LinkQuery,
        take: impl FnMut(&[PortableLink]) -> Result<()>,
    ) -> Result<()> {
        let warn = |event| {
            if let Event::Warning(text) = event {
                output::warn(text);
            }
        };
        let (store, run) = (backup_store::open(source)?, Run::new(PARALLEL, None, &warn));
        let backup = Backup::open(&store, self.at, &run).await?;
        let registry = &*backup.catalog.registry;
        let (selection, describer) =
            (selection(query, registry)?, Describer { registry, base_url: &self.base_url });
        let wanted = self.code.as_ref().map(|code| keys_of(code, selection.domain, registry));
        let (take, found) = (RefCell::new(take), RefCell::new(None));
        let is_wanted = |key: &Key| wanted.as_ref().is_none_or(|keys| keys.contains(key));
        let export = async |items: Vec<Item>| {
            let mut links = Vec::new();
            for together in items.chunk_by(|a, b| a.position() == b.position()) {
                for item in together {
                    let Item::Record(key, record) = item else { continue };
                    if wanted.is_some() && is_wanted(key) {
                        found.replace(Some((key.clone(), record.clone())));
                    }
                    if record.link().is_some_and(|it| is_wanted(key) && selection.matches(key, it))
                    {
                        links.extend(portable(describer, key, record, together));
                    }
                }
            }
            take.borrow_mut()(&links).map_err(|error| Error::Output(error.into()))
        };
        let Some(keys) = &wanted else {
            return Ok(backup.read(Interval::RING, &run, &export).await?);
        };
        for key in keys {
            if found.borrow().is_none() {
                backup.read(Interval::at(key.position()), &run, &export).await?;
            }
        }
        let is_later =
            |record: &Record| self.at.is_some_and(|at| record.attribution().at > at.into());
        let Some((key, record)) = found.take() else {
            bail!("the backup has no link with this code")
        };
        match record.link() {
            None if record.is_erased() => bail!("that link was erased"),
            None if is_later(&record) => bail!("that link was created after the time of --at"),
            None => {
                let deleted_at = output::time(record.attribution().at.timestamp());
                bail!("that link was deleted at {deleted_at}; give --at with an earlier time")
            }
            Some(link) if selection.matches(&key, link) => Ok(()),
            Some(_) => bail!("that link has another owner or lacks the tag"),
        }
    }
}

fn selection(query: &LinkQuery, registry: &Registry) -> Result<Selection> {
    let owner = |name: &String| {
        let id = OwnerName::parse(name).ok().and_then(|name| Some(registry.owner_named(&name)?.id));
        id.with_context(|| format!("--owner: the backup has no owner named {name}"))
    };
    let domain = |name: &String| match name.as_str() {
        DEFAULT_DOMAIN => Ok(DomainId::DEFAULT),
        _ => (HostName::parse(name)
            .ok()
            .and_then(|host| Some(registry.domain_at(host.as_str())?.id)))
        .with_context(|| format!("--domain: the backup has no domain {name}")),
    };
    Ok(Selection {
        owner: query.owner.as_ref().map(owner).transpose()?,
        domain: query.domain.as_ref().map(domain).transpose()?,
        tag: query
            .tag
            .as_deref()
            .map(Tag::parse)
            .transpose()
            .map_err(|it| usage!("--tag: {it}"))?,
        ..Selection::default()
    })
}

/// Returns the keys under which a domain may keep `code`, the exact one first.
fn keys_of(code: &Code, domain: Option<DomainId>, registry: &Registry) -> Vec<Key> {
    let domain = domain.unwrap_or(DomainId::DEFAULT);
    let stored = registry.domain(domain).and_then(|it| it.settings.case.stored(code.clone()).ok());
    let codes = [code.clone()].into_iter().chain(stored.filter(|stored| stored != code));
    codes.map(|code| Key { domain, code }).collect()
}

/// Describes a link as an admin's export does. Its clicks are among the items at its position.
fn portable(
    describer: Describer<'_>,
    key: &Key,
    record: &Record,
    items: &[Item],
) -> Option<PortableLink> {
    let (link, own) = (record.link()?, Subject::Link(key.clone(), Incarnation::of(record)));
    let counted = items.iter().find_map(|item| match item {
        Item::Rollup(subject, Rollup { total, .. }) if *subject == own => *total,
        _ => None,
    });
    Some(PortableLink {
        clicks: Some(counted.unwrap_or(0).saturating_add(link.options.imported_clicks)),
        password_hash: link.options.password.as_ref().map(|hash| hash.0.clone()),
        ..describer.portable(key, link, record.origin, record.visits_used)
    })
}

//! A typed client of Terse's HTTP API.
//!
//! ```no_run
//! use terse_client::{Client, LinkPatch, LinkQuery, NewLink};
//!
//! # async fn example() -> Result<(), terse_client::Error> {
//! let client = Client::new("https://sho.rt", "my-api-key")?;
//! let new = NewLink { tags: vec!["spring".into()], ..NewLink::new("https://example.com/sale") };
//! let link = client.create(&new).await?;
//! println!("{}", link.short_url);
//!
//! // Disable it, unless someone changes it first.
//! let current = client.get(&link).await?;
//! let patch = LinkPatch { disabled: Some(true), ..LinkPatch::default() };
//! client.edit(&link, &patch, Some(&current.etag)).await?;
//!
//! let mut links = client.links(&LinkQuery { tag: Some("spring".into()), ..LinkQuery::default() });
//! while let Some(link) = links.next().await? {
//!     println!("{} {}", link.code, link.url);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A call that fails transiently is retried, if that is safe and as far as [`Retry`] allows:
//!
//! | Call | Is repeated |
//! |---|---|
//! | A read, a create or batch (under one `Idempotency-Key`), an import, a step of a bulk change or of its undo | Whatever became of the attempt before |
//! | Any other change | Only if the attempt before certainly changed nothing |
//! | A visit | Never, since it may be counted |
//!
//! [`Error::outcome_unknown`] says whether any attempt of a failed call may have taken effect. The
//! client never follows a redirect, so it never fetches a destination.
//!
//! Requests will gain fields. Build them from [`NewLink::new`] or [`LinkPatch::default`], as
//! above, and your code will keep compiling.

mod admin;
mod builder;
mod client;
mod create;
mod error;
mod history;
mod link_ref;
mod links;
mod pages;
mod response;
mod retry;
mod teams;
#[cfg(test)]
mod tests;
mod transfer;
mod webhooks;

pub use builder::Builder;
#[doc(hidden)]
pub use builder::connections;
pub use client::Client;
pub use error::Error;
pub use link_ref::LinkRef;
pub use links::QrFormat;
pub use pages::Pages;
pub use response::{Created, ETag, Versioned, Visit};
pub use retry::Retry;
pub use terse_api::{
    Actor, AuditEvent, AuditKind, AuditQuery, BatchResult, Bulk, BulkAction, BulkStep, Change,
    ChangePage, ChangeQuery, DEFAULT_DOMAIN, Domain, DomainPatch, Event, FieldChange, Group,
    ImportOptions, ImportOutcome, ImportResult, Imported, IssuedKey, IssuedSession, IssuedWebhook,
    Key, KeyQuery, Link, LinkAction, LinkPatch, LinkQuery, LinkState, LinkVersion, MAX_BATCH,
    MAX_PAGE, MAX_PASSWORDS, MAX_RULES, Me, NewDomain, NewKey, NewLink, NewOwner, NewReport,
    NewSession, NewWebhook, OperationId, Owner, OwnerPatch, OwnerQuery, Period, Point,
    PortableLink, Problem, Report, Reuse, Role, Rule, RuleAction, RulesSet, Session, SessionQuery,
    Share, Skipped, Stats, StatsQuery, Target, Team, TimeOrDate, TopLink, UndoStep, Verdict,
    Webhook, WebhookState,
};

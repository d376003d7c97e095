//! The JSON of the HTTP API, shared by the router and the client.
//!
//! Each request is one struct, from which both its parser and its OpenAPI schema are derived. The
//! router reads it with `from_json`, which rejects unknown fields and names the field at fault. The
//! client ignores unknown fields in responses, so that it keeps working with a newer router.
//!
//! Only the shape of a request is checked here. The router validates the values, since that needs
//! its clock and settings. The `server` feature adds the types that build responses from stored
//! data.

mod actor;
mod audit;
mod batch;
mod domain;
mod duration;
mod field_error;
mod fields;
mod history;
mod key;
mod link;
mod list;
mod new_link;
mod operation;
mod owner;
mod patch;
mod portable;
mod problem;
mod report;
mod request;
mod rule;
mod schema;
#[cfg(feature = "server")]
mod server;
mod session;
mod stats;
mod target;
mod webhook;

pub use actor::Actor;
pub use audit::{AuditEvent, AuditKind, AuditPage, AuditQuery, FieldChange};
pub use batch::{Batch, BatchResult, BatchResults};
pub use domain::{DEFAULT_DOMAIN, Domain, DomainPage, DomainPatch, NewDomain};
pub use duration::{DurationError, format_seconds, parse_duration};
pub use field_error::FieldError;
pub use history::{Change, ChangePage, ChangeQuery, LinkAction, LinkVersion, Undo, VersionPage};
pub use key::{IssuedKey, Key, KeyPage, KeyQuery, Me, MePatch, NewKey, Removed, Role, Team};
pub use link::{Link, QrFormat};
pub use list::{
    Bulk, BulkAction, BulkStep, DEFAULT_PAGE, LinkPage, LinkQuery, LinkState, MAX_PAGE,
};
pub use new_link::{NewLink, Reuse};
pub use operation::{Operation, OperationId, Skipped, UndoOperation, UndoStep};
pub use owner::{NewOwner, Owner, OwnerPage, OwnerPatch, OwnerQuery};
pub use patch::LinkPatch;
pub use portable::{
    ExportPage, Import, ImportOptions, ImportOutcome, ImportResult, ImportResults, Imported,
    PortableLink,
};
pub use problem::Problem;
pub use report::{NewReport, Report, ReportPage, Resolution, Verdict};
pub use rule::{MAX_RULES, NewRules, OneOrMoreRules, Rule, RuleAction, RulePage, RulesSet};
#[cfg(feature = "server")]
pub use server::{Describer, Window};
pub use session::{IssuedSession, NewSession, Session, SessionPage, SessionQuery};
pub use stats::{Group, Period, Point, Share, Stats, StatsQuery, TimeOrDate, TopLink};
pub use target::Target;
pub use webhook::{Event, IssuedWebhook, NewWebhook, Webhook, WebhookPage, WebhookState};

/// A hidden field of each request that may gain fields. It makes callers write `NewLink { alias,
/// ..NewLink::new(url) }`, which `#[non_exhaustive]` would forbid.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NonExhaustive(());

/// The most links in one batch: enough to share the cost of a request and an fsync, and few enough
/// that the body of one is a few megabytes at worst.
pub const MAX_BATCH: usize = 1000;

/// The most links with a `password` in one batch or import. Hashing that many takes about a second.
pub const MAX_PASSWORDS: usize = 32;

//! Links, their codes and their domains, with no I/O and no clock.
//!
//! A [`Link`] is stored under a [`Key`], whose hash is its [`Position`] on the ring. A generated
//! [`Code`] is an [`Id`] put through the [`Cipher`].
//!
//! Users' input is parsed at the edge, so a [`Code`] or a [`Destination`] is valid by
//! construction. Whatever derives `Serialize` is stored or sent in a positional encoding: it
//! changes only as [`terse_format`] allows, and `node/src/golden.rs` pins its bytes.

mod api_key;
mod base_url;
mod case;
mod cipher;
mod code;
mod destination;
mod destination_rules;
mod domain;
mod host;
mod ids;
mod length;
mod link;
mod owner;
pub mod path;
mod person;
mod placeholder;
mod position;
pub mod registry;
mod rule;
mod target;
mod text;
mod webhook;

pub use api_key::{ApiKey, KeyHash, KeyLabel, KeyLimits, Role};
pub use base_url::{BaseUrl, BaseUrlError};
pub use case::{CaseRule, Spelling};
pub use cipher::{Cipher, CipherKey, Id};
pub use code::{Code, CodeError};
pub use destination::{Destination, DestinationError, is_private_address};
pub use destination_rules::DestinationRules;
pub use domain::{Domain, DomainSettings};
pub use host::{HostName, HostNameError};
pub use ids::{
    DomainId, GroupId, Index, KeyId, MonotonicTime, NodeId, OwnerId, PersonId, RequestId, RouterId,
    Version, WallTime, WebhookId,
};
pub use length::{Alphabet, Length, LengthError, Shape, ShapeError};
pub use link::{Link, Options, Origin, PasswordHash, Redirect, Tag, TagError};
pub use owner::{Owner, OwnerName, OwnerNameError, OwnerSettings};
pub use person::{Identity, Person};
pub use position::{Interval, Key, Position};
pub use registry::{Registry, RegistryCommand, RegistryError};
pub use rule::{Pattern, PatternError, Rule, RuleAction, RuleChange, Rules, TooManyRules};
pub use target::{Country, Device, Language, Target, Visitor};
pub use terse_format::Format;
pub use webhook::{EventKind, Webhook, WebhookSecret};

//! What a cluster stores and what its processes send each other, with no I/O and no clock.
//!
//! A range keeps a [`Record`] for each key, and a [`RangeMap`] says which range holds a position. A
//! [`Write`] changes one record and can be retried safely. [`lease`] holds both sides of the
//! protocol that keeps routers' caches right, [`message`] what routers and nodes send each other,
//! [`changelog`] how readers learn what has changed, and [`clicks`] how visits are counted.
//!
//! These types are encoded positionally. They change only as [`terse_format`] allows, and
//! `node/src/golden.rs` pins their bytes.

pub mod admin;
pub mod audit;
mod author;
mod aux_id;
mod aux_record;
mod bloom;
pub mod bootstrap;
mod catalog;
pub mod changelog;
pub mod clicks;
mod counters;
mod deliveries;
mod directory;
pub mod edit;
mod history;
mod id_set;
mod item;
pub mod lease;
mod listing;
pub mod message;
mod op;
mod range_map;
mod record;
pub mod report;
mod rpc_error;
mod session;
pub mod status;
pub mod upgrade;
pub mod varint;

pub use author::{Actor, Attribution, Author, OperationId, Provenance, Verb};
pub use aux_id::{AuxId, AuxKind};
pub use aux_record::{
    AuxBody, AuxRecord, BatchClaim, BatchItem, Claim, CompareAndSwap, Report, WriteIntent,
};
pub use bloom::Bloom;
pub use catalog::{BackedUpCatalog, Catalog, LostChanges};
pub use counters::{ColdStart, Counters};
pub use deliveries::{Deliveries, DeliveryFailure};
pub use directory::{DesiredState, Directory, FolderId, NextIds, Node, Phase, Policy, Step};
pub use history::{Authors, MAX_PAST_VERSIONS, PastVersion, VersionId};
pub use id_set::{Block, IdSet};
pub use item::Item;
pub use listing::{Cursor, ListPart, Merge, Query, RangeScan, Selection, Words};
pub use op::{Action, Effect, Op, Outcome, Undo, Write};
pub use range_map::{Epoch, GroupRecord, RangeMap, RangeMapError, ReplicaId};
pub use record::{Body, Former, Record};
pub use session::Session;

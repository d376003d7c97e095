//! A storage node: some replicas of the ranges that hold links, and perhaps one of the meta group.
//!
//! A range is an interval of positions and a Raft group. Its commands are batches of writes, each
//! checked for ownership as it is applied. The meta group holds the catalog: the ID counters, the
//! directory of nodes and ranges, and the keys. Each group has a feed of the changes that routers
//! must hear of, and its leader replies to a change only when they have (see
//! [`terse_model::lease`]).
//!
//! A node is one thread for sockets and consensus, one that syncs the log, and a pool for all else
//! that touches RocksDB. A node on an empty folder waits until [`admin::init`] gives it a plan.
//!
//! Left out: HTTP, and any judgement of users' input, which routers have already parsed. Ranges
//! stay where the plan put them, although keys, commands and the map allow them to split and move.

pub mod admin;
mod error;
mod folder;
mod keys;
mod leadership;
mod member;
mod meta;
mod node;
mod plan;
mod publisher;
mod range;
mod replica;
mod roster;
mod server;
mod service;

pub use error::Error;
pub use node::{Config, Node, Probe};

#[cfg(test)]
mod golden;

//! A storage node. It holds replicas of some ranges of links, and perhaps one of the meta group.
//!
//! A *range* is an interval of hash positions, replicated by its own Raft group. The *meta group*
//! is the Raft group that holds the rules and the *catalog*: the ID counters, the API keys, the
//! domains, and the directory of nodes and ranges. Each group has a *feed* of the changes that
//! routers' caches must see, and its leader acknowledges a change only once they have (see
//! [`terse_protocol::lease`]). The meta group's leader also runs [`terse_placement`], and every
//! node creates and deletes its own replicas to match the resulting directory.
//!
//! Each module uses only those listed before it:
//!
//! 1. `config` and `error`: settings and errors.
//! 2. `storage`: the data folder and the layout of keys.
//! 3. `clicks`: a range's inbox and rollups.
//! 4. `upgrade`: what only format 1 needs.
//! 5. `replica`: the state machines of a range and of the meta group.
//! 6. `store`: all of this node's replicas, and its copy of the catalog.
//! 7. `tasks`: the background loops.
//! 8. `rpc`: the handlers for routers and operators.
//! 9. `node`: starting and stopping.
//!
//! The threads of one runtime run sockets and consensus, and read what RocksDB has in memory. One
//! thread syncs the log, and a pool does all other RocksDB work. Tasks run in parallel, so two
//! reads of shared state are consistent only under one lock, or if their order makes them so.
//!
//! A node on an empty folder waits for [`terse_admin::init`], or for a cluster to join. It serves
//! no HTTP, leaves the validation of users' input to routers, and never merges ranges.

mod clicks;
mod config;
mod error;
mod history;
mod node;
mod replica;
mod rpc;
mod storage;
mod store;
mod tasks;
mod upgrade;

pub use config::{ClickSettings, Config};
pub use error::Error;
pub use node::{Node, Probe};
pub use terse_protocol::report::ClusterSettings;

#[cfg(test)]
mod golden;

//! The operator's client. It calls nodes directly on the admin channel, with the cluster's secret.
//!
//! [`init`] creates a cluster, [`status`] and [`verify`] inspect one, the methods of
//! [`AdminClient`] change or recover one, and [`Export`] and [`Restore`] copy its data. Nodes use
//! the same client to join a cluster and to find its catalog.

mod changes;
mod client;
mod clock;
mod connections;
mod copy;
mod error;
mod init;
mod operator;
mod recover;
mod registry;
pub mod request;
mod status;
mod upgrade;
mod verify;

pub use client::AdminClient;
pub use clock::{wall_clock, wall_time};
pub use copy::{Export, Restore};
pub use error::Error;
pub use init::{Initialized, NewCluster, init};
pub use recover::{Loss, LostRange};
pub use status::status;
pub use verify::{GroupDigests, ReplicaDigest, SilentReplica, Verification, verify};

pub use terse_protocol::edit::EditError;

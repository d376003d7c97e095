//! Connections between Terse's processes, and the codec for all that they store or send.
//!
//! Every process holds the same [`Secret`], from which it derives a certificate authority and signs
//! its own certificate. Both ends of a connection demand such a certificate, so a peer without the
//! secret never gets past TLS. During a rotation a process holds two secrets, and either will do. A
//! handshake then checks the cluster and the node, and picks the newest format that both support.
//!
//! A [`Connection`] multiplexes any number of calls and one-way notifications, in both directions.
//! All that is queued while the socket is busy leaves in one write. Both ends send keep-alives, so
//! a dead, paused or unreachable peer is noticed within about a second, and a [`Peer`] redials it.
//!
//! This crate never retries a call. Only the caller knows whether that is safe, so [`CallError`]
//! tells it whether the call may have arrived.

mod call_once;
pub mod clock;
mod connection;
mod credentials;
mod handshake;
mod peer;
pub mod planted;
mod secret;
mod stamp;
mod tick;
mod tls;

pub use call_once::{CallOnceError, call_once};
pub use connection::{CallError, Connection, Driver, Incoming, Remote, Responder};
pub use credentials::Credentials;
pub use handshake::{Channel, ClusterId, ConnectError, ExpectedPeer, accept, connect};
pub use peer::Peer;
pub use secret::{Secret, SecretError};
pub use stamp::{Stamp, StampStore, Verdict};
pub use terse_format::{Format, RELEASE, codec};
pub use tick::{TICK, next_tick};

#[cfg(test)]
mod tests;

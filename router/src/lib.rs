//! The router is the public face of a cluster. It serves visits, the API and the console over HTTP
//! or HTTPS, and keeps no state on disk. It contains neither RocksDB nor Raft, and it never fetches
//! a destination.
//!
//! A visit tries the cache, then the miss filter, then a replica. The first two are trusted only
//! under a lease from the range's leader, which waits for this router before it acknowledges any
//! change (see [`terse_protocol::lease`]). Without a lease the router answers from what it has,
//! marked `Terse-Stale`, or with 503. It never guesses a 404.
//!
//! Each worker thread has its own runtime, listeners and connections to the nodes, so a request
//! stays on one core. A control thread renews leases, loads filters and fetches ID blocks, so a
//! flood of visits delays none of that. Other threads count clicks and write logs.
//!
//! Each module uses only those listed before it:
//!
//! 1. `clock`, `time_slice`, `fair_share` and `config`: time, shared budgets, settings and TLS.
//! 2. `telemetry`: metrics and logs.
//! 3. `request`: the client's address and software, and its rate limits.
//! 4. `cluster`: leases, the cache, ID blocks, and calls to nodes.
//! 5. `links`: lookups, creates, edits and imports.
//! 6. `clicks`: the pipeline that counts clicks.
//! 7. `delivery`, `webhooks` and `oidc`: requests to other servers.
//! 8. `service`: authentication, permissions and the audit log.
//! 9. `http`: visits, the API and the console.
//! 10. `runtime`: builds all of the above, and starts the threads.

mod clicks;
mod clock;
mod cluster;
mod config;
mod delivery;
mod fair_share;
mod http;
mod links;
mod oidc;
mod request;
mod runtime;
mod service;
mod telemetry;
mod time_slice;
mod webhooks;

pub use clicks::{ClickHouse, ClickHouseError, Counting, EventAddress, EventFiles, EventSinks};
pub use config::{Issuer, IssuerError, Network, NetworkError, SingleSignOn, Tls, TlsError};
pub use http::{Pages, PagesError};
pub use request::{
    Countries, ForwardingHeader, GeoIp, GeoIpError, Proxies, Rate, RateError, Rates,
};
pub use runtime::{ApiPort, Config, Guards, Probe, Router};
pub use service::{Scanner, hash_key, new_key};
pub use telemetry::LogTarget;

#[cfg(test)]
mod simulation;

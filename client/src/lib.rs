//! A typed client of Terse's HTTP API.
//!
//! ```no_run
//! use terse_client::{Client, LinkPatch, NewLink};
//!
//! # async fn example() -> Result<(), terse_client::Error> {
//! let client = Client::new("https://sho.rt", "my-api-key")?;
//! let link = client.create(&NewLink::new("https://example.com/spring")).await?;
//! println!("{}", link.short_url);
//!
//! // Disable it, unless someone changes it first.
//! let current = client.get(&link.code).await?;
//! let patch = LinkPatch { disabled: Some(true), ..LinkPatch::default() };
//! client.edit(&link.code, &patch, Some(&current.etag)).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Each call sends one request. The client never follows a redirect, so it never fetches a
//! destination, and it never retries, since a create whose answer was lost may have made a link.
//! [`Error::outcome_unknown`] tells such a failure from one that changed nothing.
//!
//! Requests will gain fields. Build them from [`NewLink::new`] or [`LinkPatch::default`], as
//! above, and your code will keep compiling.

mod answer;
mod client;
mod error;

pub use answer::{ETag, Versioned, Visit};
pub use client::Client;
pub use error::Error;
pub use terse_model::api::{BatchResult, Link, LinkPatch, MAX_BATCH, NewLink, Problem};

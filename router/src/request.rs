//! What the router learns from a request before it looks anything up: the client's address, the
//! visitor's software, language and country, and whether the client is within its rate limits.

mod address;
mod class;
mod country;
mod language;
mod limits;
mod visitor;

pub(crate) use address::{ClientAddress, Source};
pub use address::{ForwardingHeader, Proxies};
pub(crate) use class::Class;
pub use country::{Countries, GeoIp, GeoIpError};
pub(crate) use language::languages;
pub(crate) use limits::{Limits, RetryAfter};
pub use limits::{Rate, RateError, Rates};
pub(crate) use visitor::{ClickHeaders, devices, is_prefetch_or_bot};

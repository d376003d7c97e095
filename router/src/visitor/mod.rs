//! What a request tells of its visitor. All of it is the visitor's own claim, or a guess.

mod agent;
mod country;
mod glimpse;
mod language;

pub(crate) use agent::{devices, is_bot, is_onlooker};
pub use country::{Countries, GeoIp, GeoIpError};
pub(crate) use glimpse::Glimpse;
pub(crate) use language::languages;

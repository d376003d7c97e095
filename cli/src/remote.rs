//! The commands that call a router's HTTP API with an API key.

pub mod client;
pub mod domains;
mod flags;
pub mod history;
pub mod keys;
pub mod links;
pub mod reports;
pub mod rules;
pub mod stats;
pub mod transfer;
pub mod webhooks;

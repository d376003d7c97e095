//! The commands that call a router's HTTP API with an API key or a session.

pub mod audit;
pub mod client;
pub mod domains;
mod flags;
pub mod history;
pub mod keys;
pub mod links;
pub mod login;
pub mod owners;
pub mod reports;
pub mod rules;
mod saved_sessions;
pub mod sessions;
pub mod stats;
pub mod transfer;
pub mod webhooks;

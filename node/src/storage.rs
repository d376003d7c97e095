//! The node's data folder and the layout of its state database.

pub(crate) mod click_keys;
mod data_dir;
pub(crate) mod history_keys;
pub(crate) mod ids;
pub(crate) mod index;
mod key_parts;
pub(crate) mod keys;
pub(crate) mod registry;

pub(crate) use data_dir::{DataDir, FormatFile, Identity};

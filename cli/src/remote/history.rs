//! The commands on the past of links.

pub mod changes;
pub mod erase;
pub mod undo;
pub mod versions;

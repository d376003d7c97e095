//! The commands that talk to nodes, with the cluster's secret.

pub mod init;
pub mod status;

//! The commands that talk to nodes, with the cluster's secret.

pub mod init;
pub mod status;
pub mod verify;

use crate::settings::{Address, SecretArg};

/// How to reach a cluster.
#[derive(clap::Args)]
pub struct Args {
    /// Nodes of the cluster; one that answers is enough
    #[arg(long, env = "TERSE_JOIN", value_name = "A,B,C", required = true)]
    #[arg(value_delimiter = ',', value_parser = Address::peer)]
    join: Vec<Address>,

    #[command(flatten)]
    secret: SecretArg,
}

//! `terse node`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use terse_node::{Config, Node};

use super::ProcessArgs;
use crate::settings::{Address, SecretArg, WrongCall, size};

/// The zone of every node that is not given one.
pub const DEFAULT_ZONE: &str = "default";

#[derive(clap::Args)]
pub struct Args {
    /// The folder that holds this node's data; made if it is missing
    #[arg(long, value_name = "DIR")]
    data: PathBuf,

    /// Where to listen for other nodes and routers
    #[arg(long, value_name = "ADDR")]
    listen: Address,

    /// The address at which others reach this node [default: --listen, unless that is a wildcard]
    #[arg(long, value_name = "ADDR", value_parser = Address::peer)]
    advertise: Option<Address>,

    /// Nodes of the cluster; the list may include this one
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', value_parser = Address::peer)]
    join: Vec<Address>,

    /// The rack or availability zone; a range's replicas are spread over zones
    #[arg(long, default_value = DEFAULT_ZONE)]
    zone: String,

    #[command(flatten)]
    budgets: Budgets,
    #[command(flatten)]
    secret: SecretArg,
    #[command(flatten)]
    process: ProcessArgs,
}

/// The settings of a node that `terse dev` has too.
#[derive(clap::Args)]
pub struct Budgets {
    /// A node's memory for caches, indexes and write buffers
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size::parse_positive)]
    pub memory: u64,

    /// The Raft log kept for each range; a replica that is further behind gets a snapshot
    #[arg(long, value_name = "SIZE", default_value = "32MiB", value_parser = size::parse_positive)]
    pub log_size: u64,
}

pub async fn run(args: Args) -> Result<()> {
    let secret = args.secret.get()?;
    if args.listen.is_wildcard() && args.advertise.is_none() {
        let message = format!("--advertise is needed: others cannot connect to {}", args.listen);
        return Err(WrongCall::new(message).into());
    }
    let (stop, monitor) = args.process.set_up()?;
    let listener = super::listen("node", &args.listen)?;
    let bound = args.listen.with_port(listener.local_addr()?.port());
    let node = Node::start(Config {
        data: args.data,
        listener,
        advertise: args.advertise.unwrap_or(bound).to_string(),
        zone: args.zone,
        join: Address::strings(&args.join),
        secret,
        memory: args.budgets.memory,
        log_size: args.budgets.log_size,
    })
    .await?;

    monitor.watch(vec![Box::new(node.probe())]);
    tokio::select! {
        () = stop.received() => {}
        _ = node.failed() => {}
    }
    monitor.stopping();
    node.stop().await.context("the node failed")
}

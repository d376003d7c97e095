//! The subcommands. Each one's flags are beside the code that uses them.

use clap::{Parser, Subcommand};

use crate::session::SessionArgs;
use crate::{
    backup, capacity, cluster, completions, dev, domains, keys, links, reports, rules, server,
    stats, transfer,
};

const VERSION: &str = match terse_wire::planted::BUILT {
    true => concat!(env!("CARGO_PKG_VERSION"), " with planted bugs"),
    false => env!("CARGO_PKG_VERSION"),
};

/// A URL shortener that grows from one process into a cluster.
#[derive(Parser)]
#[command(
    name = "terse",
    version = VERSION,
    after_help = "Start with `terse dev`, then `terse shorten URL`."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Print results as JSON, one object a line
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run nodes and a router in one process
    Dev(dev::Args),
    /// Run a storage node
    Node(server::node::Args),
    /// Make a cluster of waiting nodes; a second run changes nothing
    Init(cluster::init::Args),
    /// Run a router, which serves visits and the API
    Router(server::router::Args),
    /// Look after a cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Copy a running cluster to a folder or to S3
    Backup(backup::take::Args),
    /// Make a cluster of waiting nodes from a backup, in place of init
    Restore(backup::restore::Args),
    /// Make a short link for each URL, or for each row of a table
    Shorten(links::shorten::Args),
    /// Show a link
    Get(links::GetArgs),
    /// Change a link
    Edit(links::edit::Args),
    /// List and search links, newest first
    List(links::list::Args),
    /// Show the clicks of a link, of a tag, or of all your links
    Stats(stats::Args),
    /// Draw a link's QR code, or save it as an image
    Qr(links::qr::Args),
    /// Turn links off, or all those of a tag or an owner
    Disable(links::bulk::Args),
    /// Turn links on again, or all those of a tag or an owner
    Enable(links::bulk::Args),
    /// Delete links, or all those of a tag or an owner
    Delete(links::bulk::Args),
    /// Bring in links from another shortener or a spreadsheet, keeping their codes
    Import(transfer::import::Args),
    /// Write links with all their fields as CSV or JSON Lines
    Export(transfer::export::Args),
    /// Make, list and revoke API keys
    #[command(subcommand)]
    Keys(keys::Command),
    /// Show the owner and role of the API key in use
    Whoami(SessionArgs),
    /// Add and change short domains
    #[command(subcommand)]
    Domains(domains::Command),
    /// Block and allow destinations
    #[command(subcommand)]
    Rules(rules::Command),
    /// Review visitors' reports of abuse
    #[command(subcommand)]
    Reports(reports::Command),
    /// Work out the nodes, disk, routers and code length that a workload needs
    Capacity(capacity::Workload),
    /// Print a script that completes these commands in a shell
    Completions(completions::Args),
}

//! Lists the subcommands and dispatches them. Their flags are beside the code that uses them.

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use serde_json::json;
use terse_client::BulkAction;

use crate::operate::{backup, capacity, cluster, init};
use crate::output::{self, Output};
use crate::remote::client::RouterArgs;
use crate::remote::{
    audit, domains, history, keys, links, login, owners, reports, rules, sessions, stats, transfer,
    webhooks,
};
use crate::serve::{dev, node, router};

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
    Node(node::Args),
    /// Create a cluster from running, empty nodes; a second run changes nothing
    Init(init::Args),
    /// Run a router, which serves visits and the API
    Router(router::Args),
    /// Inspect and manage a cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Back up a running cluster to a folder or to S3
    Backup(backup::take::Args),
    /// Create a cluster from a backup, on running, empty nodes; use it instead of init
    Restore(backup::restore::Args),
    /// Create a short link for each URL, or for each row of a table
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
    /// Disable links, or all those of a tag or an owner
    Disable(links::bulk::Args),
    /// Enable links, or all those of a tag or an owner
    Enable(links::bulk::Args),
    /// Delete links, or all those of a tag or an owner; this can be undone for a time
    Delete(links::bulk::Args),
    /// Give links to another owner, or all those of a tag or an owner
    Transfer(links::bulk::TransferArgs),
    /// Show a link's versions, with who changed it and when
    History(history::versions::Args),
    /// Undo changes to a link, bring back a deleted one, or undo a bulk change or an import
    Undo(history::undo::Args),
    /// Remove links for good, with their history and their clicks; deleted ones too
    Erase(history::erase::Args),
    /// Print the changes to all links, oldest first
    Changes(history::changes::Args),
    /// Add, list and remove webhooks
    Webhooks(webhooks::Args),
    /// Import links from another shortener or a spreadsheet, keeping their codes
    Import(transfer::import::Args),
    /// Export links with all their fields as CSV or JSON Lines
    Export(transfer::export::Args),
    /// Create, list and revoke API keys
    #[command(subcommand)]
    Keys(keys::Command),
    /// Add, list and change owners: their quotas, their groups, and whether they are disabled
    #[command(subcommand)]
    Owners(owners::Command),
    /// Sign in through the identity provider, for use in the place of an API key
    Login(login::Args),
    /// End the session of `terse login`
    Logout(RouterArgs),
    /// Act as another of your owners, after `terse login`
    Switch(login::SwitchArgs),
    /// Show the owner and role of the API key or session in use
    Whoami(RouterArgs),
    /// List and end people's sessions
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// List the changes to keys, owners, domains and rules, newest first
    Audit(audit::Args),
    /// Add and change short domains
    #[command(subcommand)]
    Domains(domains::Command),
    /// Block and allow destinations
    #[command(subcommand)]
    Rules(rules::Command),
    /// Review visitors' reports of abuse
    #[command(subcommand)]
    Reports(reports::Command),
    /// Estimate the nodes, disk, routers and code length that a workload needs
    Capacity(capacity::Workload),
    /// Print a shell completion script
    Completions {
        /// For bash, add `source <(terse completions bash)` to ~/.bashrc
        shell: Shell,
    },
}

impl Command {
    pub async fn run(self, output: Output) -> Result<()> {
        match self {
            Command::Dev(args) => dev::run(args, output).await,
            Command::Node(args) => node::run(args).await,
            Command::Init(args) => init::run(args, output).await,
            Command::Router(args) => router::run(args).await,
            Command::Cluster(command) => cluster::run(command, output).await,
            Command::Backup(args) => backup::take::run(args, output).await,
            Command::Restore(args) => backup::restore::run(args, output).await,
            Command::Shorten(args) => links::shorten::run(args, output).await,
            Command::Get(args) => links::get(args, output).await,
            Command::Edit(args) => links::edit::run(args, output).await,
            Command::List(args) => links::list::run(args, output).await,
            Command::Stats(args) => stats::run(args, output).await,
            Command::Qr(args) => links::qr::run(args, output).await,
            Command::Disable(args) => links::bulk::run(BulkAction::Disable, args, output).await,
            Command::Enable(args) => links::bulk::run(BulkAction::Enable, args, output).await,
            Command::Delete(args) => links::bulk::run(BulkAction::Delete, args, output).await,
            Command::Transfer(args) => links::bulk::transfer(args, output).await,
            Command::History(args) => history::versions::run(args, output).await,
            Command::Undo(args) => history::undo::run(args, output).await,
            Command::Erase(args) => history::erase::run(args, output).await,
            Command::Changes(args) => history::changes::run(args, output).await,
            Command::Webhooks(args) => webhooks::run(args, output).await,
            Command::Import(args) => transfer::import::run(args, output).await,
            Command::Export(args) => transfer::export::run(args, output).await,
            Command::Keys(command) => keys::run(command, output).await,
            Command::Owners(command) => owners::run(command, output).await,
            Command::Login(args) => login::login(args, output).await,
            Command::Logout(router) => login::logout(router, output).await,
            Command::Switch(args) => login::switch(args, output).await,
            Command::Whoami(router) => login::whoami(router, output).await,
            Command::Sessions(command) => sessions::run(command, output).await,
            Command::Audit(args) => audit::run(args, output).await,
            Command::Domains(command) => domains::run(command, output).await,
            Command::Rules(command) => rules::run(command, output).await,
            Command::Reports(command) => reports::run(command, output).await,
            Command::Capacity(args) => capacity::run(args, output),
            Command::Completions { shell } => print_completions(shell, output),
        }
    }
}

fn print_completions(shell: Shell, output: Output) -> Result<()> {
    // The generator panics if its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "terse", &mut script);
    if output.json {
        let script = String::from_utf8(script)?;
        return output.json_only(&json!({"shell": shell.to_string(), "script": script}));
    }
    output::print(&script).map(drop)
}

#[cfg(test)]
mod tests {
    use clap::Arg;

    use super::*;
    use crate::settings::grammar;

    #[test]
    fn the_grammar_is_consistent() {
        grammar(Cli::command()).debug_assert();
    }

    #[test]
    fn the_manual_names_every_flag() {
        fn check(command: &clap::Command) {
            let manual = concat!(
                include_str!("../../docs/reference/cli.md"),
                include_str!("../../docs/reference/configuration.md"),
                include_str!("../../docs/guide/migrating.md")
            );
            for flag in command.get_arguments().filter_map(Arg::get_long) {
                assert!(manual.contains(&format!("`--{flag}")), "the manual lacks --{flag}");
            }
            command.get_subcommands().for_each(check);
        }
        check(&grammar(Cli::command()));
    }
}

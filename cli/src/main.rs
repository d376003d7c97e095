//! The `terse` binary: settings, subcommands and wiring.
//!
//! No rule about links or replication lives here. `settings` turns flags, variables and a file
//! into one [`Command`]. `server` and `dev` run the node and router crates as a process, `cluster`
//! talks to nodes with the secret, and `links` talks to a router with an API key.
//!
//! Results go to standard output and all else to standard error. The exit status is 0 when done,
//! 1 when the work failed in whole or part, and 2 for a wrong call.

mod admin_key;
mod cluster;
mod command;
mod dev;
mod links;
mod output;
mod server;
mod settings;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;

use crate::command::{Cli, ClusterCommand, Command};
use crate::output::Output;
use crate::settings::WrongCall;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// openraft reports each failed message to a dead peer, for each of a node's many groups.
const QUIET_TARGETS: &str = "openraft=off";

fn main() -> ExitCode {
    abort_on_panic();
    let Err(error) = settings::read().and_then(run) else {
        return ExitCode::SUCCESS;
    };
    output::complain(&error);
    if error.is::<WrongCall>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

fn run(cli: Cli) -> Result<()> {
    start_logging()?;
    let output = Output::new(cli.json);
    // Nodes and routers bring their own threads. This one only starts, watches and stops them.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the runtime")?;
    let outcome = runtime.block_on(async {
        match cli.command {
            Command::Dev(args) => dev::run(args, output).await,
            Command::Node(args) => server::node::run(args).await,
            Command::Init(args) => cluster::init::run(args, output).await,
            Command::Router(args) => server::router::run(args).await,
            Command::Cluster(ClusterCommand::Status(args)) => {
                cluster::status::run(args, output).await
            }
            Command::Cluster(ClusterCommand::Verify(args)) => {
                cluster::verify::run(args, output).await
            }
            Command::Shorten(args) => links::shorten::run(args, output).await,
            Command::Get(args) => links::get(args, output).await,
            Command::Edit(args) => links::edit(args, output).await,
            Command::Delete(args) => links::delete(args, output).await,
        }
    });
    // A name lookup that hangs cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// A process that has lost a task would go on looking healthy, and a replica could diverge.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

fn start_logging() -> Result<()> {
    let wanted = std::env::var("TERSE_LOG").unwrap_or_default();
    // Of two directives for one target the later wins, so the user's override ours.
    let filter = EnvFilter::builder()
        .parse(format!("info,{QUIET_TARGETS},{wanted}"))
        .map_err(|error| WrongCall::new(format!("TERSE_LOG: {error}")))?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        // It would report a closed standard error to standard error, and panic.
        .log_internal_errors(false)
        .init();
    Ok(())
}

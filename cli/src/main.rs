//! The `terse` binary: settings, subcommands and wiring.
//!
//! No rule about links or replication lives here. `settings` turns flags, variables and a file
//! into one [`Command`]. `server` and `dev` run the node and router crates as a process, `cluster`
//! talks to nodes with the secret, and `links`, `stats`, `transfer`, `keys`, `domains`, `rules` and
//! `reports` talk to a router through a `session`.
//!
//! Results go to standard output and all else to standard error. The exit status is 0 when done,
//! 1 when the work failed in whole or part, and 2 for a wrong call.

mod admin_key;
mod backup;
mod capacity;
mod cluster;
mod command;
mod completions;
mod dev;
mod domains;
mod keys;
mod links;
mod logging;
mod output;
mod reports;
mod rules;
mod server;
mod session;
mod settings;
mod stats;
mod transfer;

use std::process::ExitCode;

use anyhow::{Context, Result};
use terse_client::BulkAction;

use crate::command::{Cli, Command};
use crate::logging::LogFormat;
use crate::output::Output;
use crate::settings::WrongCall;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let settings = settings::read();
    let format = settings.as_ref().map_or(LogFormat::Text, |(_, format)| *format);
    logging::abort_on_panic(format);
    let Err(error) = settings.and_then(|(cli, format)| run(cli, format)) else {
        return ExitCode::SUCCESS;
    };
    logging::report_failure(format, &error);
    if error.is::<WrongCall>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

fn run(cli: Cli, format: LogFormat) -> Result<()> {
    logging::start(format)?;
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
            Command::Import(args) => transfer::import::run(args, output).await,
            Command::Export(args) => transfer::export::run(args, output).await,
            Command::Keys(command) => keys::run(command, output).await,
            Command::Whoami(session) => keys::whoami(session, output).await,
            Command::Domains(command) => domains::run(command, output).await,
            Command::Rules(command) => rules::run(command, output).await,
            Command::Reports(command) => reports::run(command, output).await,
            Command::Capacity(args) => capacity::run(args, output),
            Command::Completions(args) => completions::run(args, output),
        }
    });
    // A name lookup that hangs cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

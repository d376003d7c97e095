//! The `terse` binary: settings, subcommands and wiring.
//!
//! No rule about links or replication lives here. `settings` turns flags, variables and a file
//! into one [`Command`]. `server` and `dev` run the node and router crates as a process, `cluster`
//! talks to nodes with the secret, and `links` talks to a router with an API key.
//!
//! Results go to standard output and all else to standard error. The exit status is 0 when done,
//! 1 when the work failed in whole or part, and 2 for a wrong call.

mod admin_key;
mod backup;
mod cluster;
mod command;
mod dev;
mod links;
mod logging;
mod output;
mod server;
mod settings;

use std::process::ExitCode;

use anyhow::{Context, Result};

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
            Command::Edit(args) => links::edit(args, output).await,
            Command::Delete(args) => links::delete(args, output).await,
        }
    });
    // A name lookup that hangs cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

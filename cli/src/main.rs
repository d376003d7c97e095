//! The `terse` binary: settings, subcommands and wiring, with no rule about links or replication.
//!
//! Each module uses only those listed above it:
//!
//! 1. `error`: the usage error.
//! 2. `settings`: merges flags, `TERSE_*` variables and the `--config` file.
//! 3. `output`, `logging`, `signals`, `open_files` and `private_files`: results, the log, stopping,
//!    a limit, and the user's own files.
//! 4. `admin_key` and `dev_dir`: a new cluster's first API key, and the files of `terse dev`.
//! 5. The commands, in groups that do not use each other: `serve` runs nodes and routers, `operate`
//!    administers nodes with the cluster's secret, and `remote` calls a router with an API key.
//! 6. `command`: lists the subcommands and dispatches them.
//!
//! Results go to standard output and everything else to standard error. The exit status is 0 on
//! success, 1 when the work failed in whole or in part, and 2 for a usage error.

mod admin_key;
mod command;
mod dev_dir;
mod error;
mod logging;
mod open_files;
mod operate;
mod output;
mod private_files;
mod remote;
mod serve;
mod settings;
mod signals;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches};

use crate::command::Cli;
use crate::error::UsageError;
use crate::logging::LogFormat;
use crate::output::Output;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let settings = read_settings();
    let format = settings.as_ref().map_or(LogFormat::Text, |(_, format)| *format);
    logging::abort_on_panic(format);
    let Err(error) = settings.and_then(|(cli, format)| run(cli, format)) else {
        return ExitCode::SUCCESS;
    };
    logging::report_failure(format, &error);
    if error.is::<UsageError>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

fn read_settings() -> Result<(Cli, LogFormat)> {
    let matches = settings::read(Cli::command())?;
    let cli = Cli::from_arg_matches(&matches).map_err(settings::usage_error)?;
    // Only servers have this setting, but the log starts before any command does.
    let format =
        matches.subcommand().and_then(|(_, given)| given.try_get_one("log_format").ok()?);
    Ok((cli, format.copied().unwrap_or_default()))
}

fn run(cli: Cli, format: LogFormat) -> Result<()> {
    logging::start(format)?;
    // Nodes and routers bring their own threads. This one only starts, watches and stops them.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the runtime")?;
    let outcome = runtime.block_on(cli.command.run(Output { json: cli.json }));
    // A name lookup that hangs cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

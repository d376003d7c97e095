//! `terse-bench` puts load on Terse, checks every response, and reports what it cost.
//!
//! [`Command`] lists the benchmarks, each of which has a module. They share [`load`], which runs
//! any [`load::Session`] in a closed loop or at a fixed rate, and [`workload`], which holds Terse's
//! sessions and sends them through the minimal client in [`http`]. [`baseline`] sets up the
//! programs that [`compare`] measures with the same generator.
//!
//! No visit is retried. The first wrong response ends the run, because a rate of wrong responses is
//! not a result. Only [`overload`] and [`fairness`] accept refusals, and only `clicks exact`
//! injects faults.

mod args;
mod background;
mod backup;
mod baseline;
mod capacity;
mod clicks;
mod compare;
mod deployment;
mod disk;
mod fairness;
mod grow;
mod html;
mod http;
mod idle;
mod import;
mod load;
mod machine;
mod measurement;
mod memory;
mod overload;
mod plan;
mod program;
mod registry;
mod scale;
mod single;
mod spread;
mod urls;
mod visitor;
mod workload;

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use askama::Template;
use clap::{Parser, Subcommand, value_parser};
use serde::Serialize;

use crate::clicks::ClicksCommand;
use crate::html::{Page, Plot};
use crate::single::RunArgs;
use crate::workload::{MAX_BATCH, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Puts load on Terse, checks every answer, and reports what it cost.
#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

/// Each `Command` is one benchmark.
#[derive(Subcommand)]
enum Command {
    /// Visit links that are in the router's cache
    Hot(RunArgs),
    /// Visit links with the router's cache off
    Cold(RunArgs),
    /// Visit random codes that do not exist
    Miss(RunArgs),
    /// Create one link per request
    Create(RunArgs),
    /// Create many links per request
    Batch {
        /// Links per request
        #[arg(long, default_value_t = 100, value_parser = value_parser!(u16).range(1..=MAX_BATCH as i64))]
        size: u16,
        /// Send a new Idempotency-Key with each request
        #[arg(long)]
        idempotency_key: bool,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Visit links (90%), visit unknown codes (9%) and create (1%)
    Mixed(RunArgs),
    /// Create, edit and delete aliases, checking each change through a second router
    Change(RunArgs),
    /// Offer a local cluster three times its peak rate, and watch it shed and recover
    Overload(overload::OverloadArgs),
    /// Take a local cluster from 1 node to 3, 6 and 4 under load, and check that nothing is lost
    Grow(grow::GrowArgs),
    /// Time creates, reuse and lists on a small local cluster and on a large one
    Scale(scale::ScaleArgs),
    /// Time redirects, calls and new keys with ten keys and domains, and with very many
    Registry(registry::RegistryArgs),
    /// Have one owner flood a local router's API, and count another owner's successes
    Fairness(fairness::FairnessArgs),
    /// Import a large file into a local cluster while visits go on, and check every link
    Import(import::ImportArgs),
    /// Compare an increment with a full backup, and restore a destroyed cluster that was followed
    Backup(backup::BackupArgs),
    /// Check that a local cluster counts clicks exactly, and measure what they cost
    #[command(subcommand)]
    Clicks(ClicksCommand),
    /// Run Terse side by side with nginx, Redis and etcd
    Compare(compare::CompareArgs),
    /// Fill a local cluster to 100 million links, and measure it on the way
    Capacity(capacity::CapacityArgs),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its results are not meaningful. Use `make build`.");
    }
    machine::allow_all_open_files();
    match run(args).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("terse-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(Args { command, json }: Args) -> Result<()> {
    use {ClicksCommand::*, Command::*};
    let single = async |workload, args| print(single::run(workload, &args).await?, json);
    match command {
        Hot(args) => single(Workload::Hot, args).await,
        Cold(args) => single(Workload::Cold, args).await,
        Miss(args) => single(Workload::Miss, args).await,
        Create(args) => single(Workload::Create, args).await,
        Batch { size, idempotency_key, run } => {
            let workload = if idempotency_key { Workload::KeyedBatch } else { Workload::Batch };
            single(workload(size.into()), run).await
        }
        Mixed(args) => single(Workload::Mixed, args).await,
        Change(args) => single(Workload::Change, args).await,
        Overload(args) => print(overload::run(&args).await?, json),
        Grow(args) => print(grow::run(&args).await?, json),
        Scale(args) => print(scale::run(&args).await?, json),
        Registry(args) => print(registry::run(&args).await?, json),
        Fairness(args) => print(fairness::run(&args).await?, json),
        Import(args) => print(import::run(&args).await?, json),
        Backup(args) => print(backup::run(&args).await?, json),
        Clicks(Exact(args)) => print(clicks::exact::run(&args).await?, json),
        Clicks(Cost(args)) => print(clicks::cost::run(&args).await?, json),
        Clicks(History(args)) => print(clicks::history::run(&args).await?, json),
        Clicks(Size(args)) => print(clicks::size::run(&args).await?, json),
        Compare(args) => plot(compare::run(&args), compare::Report::plots, &args.html, json).await,
        Capacity(args) => {
            plot(capacity::run(&args), capacity::Report::plots, &args.html, json).await
        }
    }
}

async fn plot<R: Display + Serialize>(
    run: impl Future<Output = Result<R>>,
    plots: fn(&R) -> Vec<Plot>,
    html: &Option<PathBuf>,
    json: bool,
) -> Result<()> {
    // The file is created before the run, so that a wrong path does not cost its results.
    let file = html
        .as_ref()
        .map(|path| File::create(path).with_context(|| format!("cannot write {}", path.display())));
    let file = file.transpose()?;
    let report = run.await?;
    print(&report, json)?;
    let page = Page { plots: &plots(&report), text: &report.to_string() };
    let Some(mut file) = file else { return Ok(()) };
    page.write_into(&mut file).context("cannot write the HTML report")
}

fn print(report: impl Display + Serialize, json: bool) -> Result<()> {
    let text =
        if json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Args, clap::Error> {
        Args::try_parse_from(["terse-bench"].into_iter().chain(line.split(' ')))
    }

    #[test]
    fn senseless_calls_are_refused_and_name_the_flag() {
        for (line, flag) in [
            ("hot --duration 0", "--duration"),
            ("hot --warmup=-1s", "--warmup"),
            ("hot --rate 0", "--rate"),
            ("hot --zipf nan", "--zipf"),
            ("batch --size 1001", "--size"),
            ("hot --url https://127.0.0.1", "--url"),
            ("hot --url http://127.0.0.1 --nodes 5", "--nodes"),
            ("hot --pin --threads 2", "--threads"),
            ("hot --url http://127.0.0.1 --idle 10", "--idle"),
            ("hot --idle 18001", "--idle"),
            ("grow --nodes 3", "--nodes"),
            ("clicks exact --nodes 2", "--nodes"),
            ("clicks cost --rollup-every 0s", "--rollup-every"),
            ("clicks history --days 731", "--days"),
            ("clicks size --nodes 3", "--nodes"),
            ("overload --url http://127.0.0.1", "--url"),
        ] {
            let error = parse(line).err().unwrap_or_else(|| panic!("`{line}` was accepted"));
            assert!(error.to_string().contains(flag), "{line}: {error}");
        }
        parse("hot --url http://127.0.0.1:8080 --zipf -d 1m --json").unwrap();
        parse("compare --only cached,creates --router-flag --threads=1").unwrap();
    }
}

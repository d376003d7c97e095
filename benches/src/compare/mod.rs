//! Terse and its baselines, side by side.
//!
//! A machine's speed drifts, so the two sides of a row take turns, and each goes first in every
//! other round. Every run starts its servers anew: none inherits another's data, and no idle side
//! takes time from the busy one.

mod report;
mod row;

use anyhow::{Context, Result};
use clap::ValueEnum;
use terse_rig::Spec;

pub use self::report::Report;
use self::report::RowReport;
pub use self::row::Row;
use self::row::Side;
use crate::args::CompareArgs;
use crate::baseline::Setting;
use crate::load::Plan;
use crate::machine::{Cores, Machine};
use crate::measurement::Measurement;
use crate::program;
use crate::site::Site;
use crate::urls::{Population, Urls};
use crate::workload::Workload;

pub async fn run(args: &CompareArgs) -> Result<Report> {
    let rows = if args.only.is_empty() { Row::value_variants() } else { &args.only };
    let spec = args.local.spec()?;
    // Whatever is missing should be reported now, not after ten minutes of runs.
    let versions = versions(&spec, rows)?;
    let cores = Cores::choose()?;

    // Both sides get the URLs that Terse's rules allow, and only a router can say which those are.
    let urls = Urls::load(args.load.urls.as_deref(), args.load.links)?;
    eprintln!("Trying {} URLs…", urls.list.len());
    let links = Site::local(spec.clone(), Workload::Create, &urls.list, None).await?.links;
    let allowed: Vec<_> = links.all().iter().map(|link| link.url.clone()).collect();

    let mut reports = Vec::new();
    for &row in rows {
        let cores = row.is_pinned().then_some(cores);
        let spec = Spec { core: cores.map(|cores| cores.servers), ..spec.clone() };
        let plan = Plan {
            connections: args.connections.map_or(row.workload().default_connections(), usize::from),
            threads: 1,
            core: cores.map(|cores| cores.generator),
            rate: None,
            warmup: args.load.warmup,
            duration: args.load.duration,
        };
        let mut runs = [Vec::new(), Vec::new()];
        for round in 0..args.runs.get() {
            for turn in [round % 2, 1 - round % 2] {
                let side = row.sides()[turn];
                let label = format!("{row}, run {} of {}, {side}", round + 1, args.runs);
                let run = measure(side, &spec, &allowed, args.load.zipf, &plan).await;
                let run = run.with_context(|| label.clone())?;
                eprintln!("{label}: {:.0} a second", run.rate);
                runs[turn].push(run);
            }
        }
        reports.push(RowReport::new(row, plan.connections, runs)?);
    }
    Ok(Report {
        machine: Machine::describe(Some(&spec.parent)),
        versions,
        population: Population::new(&urls, allowed.len(), args.load.zipf),
        runs: args.runs.get(),
        seconds: args.load.duration.as_secs_f64(),
        rows: reports,
    })
}

fn versions(spec: &Spec, rows: &[Row]) -> Result<Vec<String>> {
    let mut versions = Vec::new();
    for side in rows.iter().flat_map(|row| row.sides()) {
        match side {
            Side::Terse(_) => versions.push(program::version(&spec.binary, "--version")?),
            Side::Other(baseline) => versions.extend(baseline.versions()?),
        }
    }
    versions.sort();
    versions.dedup();
    Ok(versions)
}

async fn measure(
    side: Side,
    spec: &Spec,
    urls: &[String],
    zipf: Option<f64>,
    plan: &Plan,
) -> Result<Measurement> {
    match side {
        Side::Terse(workload) => {
            Site::local(spec.clone(), workload, urls, zipf).await?.measure(plan).await
        }
        Side::Other(baseline) => {
            baseline
                .measure(Setting { urls, zipf, parent: &spec.parent, core: spec.core }, plan)
                .await
        }
    }
}

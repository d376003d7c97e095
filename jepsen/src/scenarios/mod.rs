//! Scripted faults on a cluster with default settings, with limits on how it may answer.
//!
//! Each is a whole run, so the checkers vouch that no answer was wrong. On top of that load a
//! [`probe`] makes calls of its own and times them.

mod disks;
mod findings;
mod outages;
mod probe;

use std::fmt::{self, Write};

use anyhow::Result;
use clap::ValueEnum;

use self::probe::Probe;
use crate::{
    bed::Settings,
    fault::Fault,
    jobs::side_by_side,
    run::{Run, Site},
};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Scenario {
    OneNodeDead,
    OneNodeCutOff,
    AllNodesDown,
    OneDiskFull,
    AllDisksNearlyFull,
    AllDisksFull,
    DamagedTable,
    DamagedLog,
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no scenario is hidden").get_name())
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// The scenarios to play [default: all]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
}

/// Returns whether every scenario kept to its limits.
pub fn run(site: &Site, args: &Args) -> Result<bool> {
    let all = Scenario::value_variants();
    let scenarios = if args.scenarios.is_empty() { all } else { &args.scenarios };
    let plays = side_by_side(site.jobs, scenarios.iter(), async |&scenario| {
        play(site, scenario).await.map_err(|error| error.context(scenario))
    })?;
    let plays = plays.into_iter().collect::<Result<Vec<_>>>()?;
    let passed = plays.iter().filter(|&&passed| passed).count();
    println!("{passed} of {} scenarios passed", plays.len());
    Ok(passed == plays.len())
}

async fn play(site: &Site, scenario: Scenario) -> Result<bool> {
    let run = Run::start(site, &scenario.to_string(), 0, &Settings::DEFAULT).await?;
    let probe = Probe::prepare(&run.bed).await?;
    run.warm_up().await?;
    let mut stage = Stage { run, probe, findings: String::new() };
    let script = match scenario {
        Scenario::OneNodeDead => outages::one_node_dead(&mut stage).await,
        Scenario::OneNodeCutOff => outages::one_node_cut_off(&mut stage).await,
        Scenario::AllNodesDown => outages::all_nodes_down(&mut stage).await,
        Scenario::OneDiskFull => disks::one_full(&mut stage).await,
        Scenario::AllDisksNearlyFull => disks::all_full(&mut stage, Fault::NearlyFull).await,
        Scenario::AllDisksFull => disks::all_full(&mut stage, Fault::Full).await,
        Scenario::DamagedTable => disks::damaged_table(&mut stage).await,
        Scenario::DamagedLog => disks::damaged_log(&mut stage).await,
    };
    let finished = stage.run.finish(script).await?;
    if finished.passed() {
        print!("{scenario}: ok\n{}", stage.findings);
    } else {
        println!("{scenario}: FAILED\n{}{}", stage.findings, finished.complaints());
    }
    Ok(finished.passed())
}

struct Stage {
    run: Run,
    probe: Probe,
    findings: String,
}

impl Stage {
    /// Shows a finding. One that is not as it should be is a violation.
    fn expect(&mut self, good: bool, finding: String) {
        _ = writeln!(self.findings, "  {} {finding}", if good { "ok " } else { "BAD" });
        if !good {
            self.run.bed.incidents.push(finding);
        }
    }
}

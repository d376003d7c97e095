//! Shows that runs can fail: each bug planted in `terse` must be caught by a checker.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::cluster::Settings;
use crate::fault::{Kind, schedule};
use crate::parallel::run_parallel;
use crate::run::{Finished, Run, RunConfig};

/// This is enough for two or three rounds of faults.
const DURATION: Duration = Duration::from_secs(20);

/// The search stops once a bug is caught. The rarest show in about one run of three.
const SEEDS: u64 = 12;

/// A crash, an outage or missing evidence does not show that a wrong answer would be detected.
const INCONCLUSIVE_CHECKERS: [&str; 4] = ["incident", "recovery", "status", "unchecked"];

struct Bug {
    /// The value of `TERSE_PLANTED_BUG`.
    name: &'static str,
    exposed_by: &'static [Kind],
    /// Whether it needs a router without a cache, since cached visits would hide it.
    needs_reads: bool,
}

const fn bug(name: &'static str, exposed_by: &'static [Kind]) -> Bug {
    Bug { name, exposed_by, needs_reads: false }
}

const BUGS: [Bug; 12] = [
    bug("reply-before-fsync", &[Kind::PowerLossAll]),
    bug("grant-before-commit", &[Kind::LeaderWithRouter]),
    bug("read-without-barrier", &[Kind::LeaderWithRouter]),
    bug("reply-without-leases", &[Kind::CutRouter]),
    bug("new-leader-does-not-wait", &[Kind::LeaderWithRouter]),
    bug("filter-after-lease", &[Kind::CutRouter]),
    bug("retry-applied-twice", &[Kind::Reset]),
    bug("clicks-counted-twice", &[Kind::Reset]),
    bug("visit-fails-open", &[Kind::IsolateLeader, Kind::KillMajority]),
    bug("no-skip-after-rollback", &[Kind::RollBackAll]),
    bug("changes-skip-rest-of-entry", &[Kind::CutRouter]),
    Bug { needs_reads: true, ..bug("join-sent-read", &[Kind::UnevenDelay]) },
];

/// These are the arguments of `terse-jepsen planted`.
#[derive(clap::Args)]
pub struct Args {
    /// The bugs to look for [default: all]
    #[arg(value_name = "BUG", value_parser = PossibleValuesParser::new(BUGS.map(|bug| bug.name)))]
    bugs: Vec<String>,
}

/// Returns whether every bug was caught.
pub fn run(config: &RunConfig, args: &Args) -> Result<bool> {
    let version = Command::new(&config.terse).arg("--version").output()?.stdout;
    ensure!(
        String::from_utf8_lossy(&version).contains("planted"),
        "{} was built without the feature planted-bugs",
        config.terse.display()
    );
    let wanted = |bug: &&Bug| args.bugs.is_empty() || args.bugs.iter().any(|name| name == bug.name);
    let results = run_parallel(config.jobs, BUGS.iter().filter(wanted), async |bug| {
        try_to_catch(config, bug).await.context(bug.name)
    })?;
    let caught = results.iter().filter(|&&caught| caught).count();
    println!("caught {caught} of {} planted bugs", results.len());
    Ok(caught == results.len())
}

async fn try_to_catch(config: &RunConfig, bug: &Bug) -> Result<bool> {
    let &Bug { name, exposed_by, needs_reads } = bug;
    // Reads are shared only within a thread, so with more threads few of them would be.
    let (cacheless_router, threads) = (needs_reads, Some(1));
    let settings =
        Settings { cacheless_router, threads, planted_bug: Some(name), ..Settings::small() };
    for seed in 0..SEEDS {
        let schedule = schedule::draw(exposed_by, DURATION, &mut StdRng::seed_from_u64(seed));
        let mut run = Run::start(config, &format!("{name}-{seed}"), seed, &settings).await?;
        let script = run.follow(&schedule).await;
        let Finished { verdict, folder, .. } = run.finish(script).await?;
        let mut checkers = BTreeSet::from_iter(verdict.violations.iter().map(|it| it.checker));
        checkers.retain(|checker| !INCONCLUSIVE_CHECKERS.contains(checker));
        if !checkers.is_empty() {
            let checkers = Vec::from_iter(checkers).join(", ");
            println!("{name}: caught with seed {seed} by {checkers}; see {}", folder.display());
            return Ok(true);
        }
    }
    println!("{name}: NOT CAUGHT with {SEEDS} seeds");
    Ok(false)
}

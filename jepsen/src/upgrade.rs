//! Upgrades a cluster from the previous release, under load and a process at a time.
//!
//! The [`rollout`] goes to the new release, back to the old one and to the new one again, and then
//! raises the cluster version. At each step it compares the [`status`] with what is running.

mod rollout;
mod status;

use std::path::PathBuf;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::runtime::Runtime;

use crate::check::VisitTally;
use crate::cluster::Settings;
use crate::run::{Run, RunConfig};

/// These are the flags of `terse-jepsen upgrade`.
#[derive(clap::Args)]
pub struct Args {
    /// The `terse` of the previous release
    #[arg(long, value_name = "OLD_BINARY")]
    from: PathBuf,

    /// Picks the order of the processes, and the nodes that are killed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// Returns whether the run found no violation.
pub fn run(config: &RunConfig, args: &Args) -> Result<bool> {
    let old =
        args.from.canonicalize().with_context(|| format!("cannot find {}", args.from.display()))?;
    // Short logs and small blocks make each release send snapshots and grant IDs to the other.
    let settings = Settings {
        short_log: true,
        cacheless_router: true,
        stop_delay: true,
        previous_release: true,
        ..Settings::small()
    };
    let finished = Runtime::new()?.block_on(async {
        let old_release = RunConfig { terse: old.clone(), ..config.clone() };
        let name = format!("upgrade-{}", args.seed);
        let mut run = Run::start(&old_release, &name, args.seed, &settings).await?;
        let rng = StdRng::seed_from_u64(args.seed);
        let script = rollout::perform(&mut run, &old, &config.terse, rng).await;
        run.finish(script).await
    })?;
    let VisitTally { visits, excused, failed } = VisitTally::of(&finished.history);
    println!("upgrade: {finished}");
    println!(
        "visits: {visits}, failed: {}, excused: {excused} (503s for limited links and unknown \
         codes while a node was down)",
        failed.len()
    );
    Ok(finished.passed())
}

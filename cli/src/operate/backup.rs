//! `terse backup` and `terse restore`, which connect the backup crate to a cluster's nodes.

mod adapters;
mod progress;
pub mod restore;
pub mod take;

use std::num::{NonZeroU64, NonZeroUsize};

use anyhow::{Context, Result};
use terse_backup::{Run, Summary};

use self::progress::Progress;
use crate::settings::{backup_store::open, size};
use crate::signals::StopSignal;

/// The limit on `--parallel`. Each part in flight takes up to about 30 MiB.
const MAX_PARALLEL: i64 = 64;

/// The flags that limit the load of a backup or a restore.
#[derive(clap::Args)]
struct ThrottleArgs {
    /// How many parts to work on at once
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=MAX_PARALLEL))]
    parallel: u8,

    /// The most data to transfer from or to the cluster per second, such as 20MiB [default: no
    /// limit]
    #[arg(long, value_name = "SIZE", value_parser = size::parse_positive)]
    rate: Option<u64>,
}

impl ThrottleArgs {
    /// Does `work` within these limits, and shows its progress. Backups and restores can resume from
    /// any point, so a stop signal ends it at once.
    async fn run<T>(&self, work: impl AsyncFnOnce(&Run) -> Result<T>) -> Result<T> {
        let done = self.run_until_stopped(work).await?;
        done.context("interrupted; run the same command again to finish")
    }

    /// As [`Self::run`], but returns `None` after a stop signal.
    async fn run_until_stopped<T>(
        &self,
        work: impl AsyncFnOnce(&Run) -> Result<T>,
    ) -> Result<Option<T>> {
        let parallel = NonZeroUsize::new(self.parallel.into()).expect("its parser refuses 0");
        let (stop, progress) = (StopSignal::catch()?, Progress::default());
        let listener = |event| progress.show(event);
        let run = Run::new(parallel, self.rate.and_then(NonZeroU64::new), &listener);
        tokio::select! {
            outcome = work(&run) => outcome.map(Some),
            () = stop.received() => Ok(None),
        }
    }
}

fn describe(summary: &Summary) -> String {
    let Summary { backup, cluster, began_at, links, bytes, changes, .. } = summary;
    let later =
        if summary.increments > 0 { format!(", later changes: {changes}") } else { String::new() };
    let at = summary.at.map(|at| format!("\nIts links are taken as they were at {at:.3}."));
    format!(
        "Backup {backup} holds everything that cluster {cluster} acknowledged before {began_at:.0} \
         (links: {links}{later}, size: {}).{}",
        size::show(*bytes),
        at.unwrap_or_default()
    )
}

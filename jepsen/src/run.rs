//! One run: a cluster under load, the faults that hit it, and the verdict.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use anyhow::{Context, Result, bail};
use rand::SeedableRng;
use rand::rngs::StdRng;
use terse_testkit::until;
use tokio::time::sleep;

use crate::check::{self, CallKind, Verdict};
use crate::cluster::{FaultyCluster, Layout, Settings};
use crate::fault::schedule::{FullRollback, NodeCopy, Schedule, ScheduledFault};
use crate::fault::{Fault, Kind};
use crate::history::{FaultSpan, History};
use crate::workload::Workload;
use crate::{report, rollback};

/// A `RunConfig` holds what all runs of one command share.
#[derive(Clone)]
pub struct RunConfig {
    pub terse: PathBuf,
    pub shim: PathBuf,
    pub out: PathBuf,
    pub jobs: usize,
}

/// A `Run` is a cluster under load, with the history so far.
pub struct Run {
    pub cluster: FaultyCluster,
    pub workload: Workload,
    pub history: History,
    /// The faults in force, with their places in the history.
    in_force: Vec<(usize, Fault)>,
    full_rollback: Option<FullRollback>,
    folder: PathBuf,
}

impl Run {
    /// Starts a cluster and its load. `name` is for the run's folder.
    pub async fn start(
        config: &RunConfig,
        name: &str,
        seed: u64,
        settings: &Settings,
    ) -> Result<Self> {
        let cluster = FaultyCluster::start(&config.terse, &config.shim, settings).await?;
        let folder = new_folder(&config.out, name)?;
        let is_light = settings.dead_after_seconds.is_some();
        let workload = Workload::start(&cluster, seed, is_light, !settings.previous_release);
        let history = History { seed, description: settings.to_string(), ..History::default() };
        Ok(Self { cluster, workload, history, in_force: Vec::new(), full_rollback: None, folder })
    }

    /// Waits until calls of every kind have succeeded many more times.
    pub async fn make_progress(&self) -> Result<()> {
        let skipped = self.workload.load.recorded().ops.len();
        self.wait_for_successes(skipped).await
    }

    /// Waits until the operations after the first `skipped` are enough for the checkers to judge.
    pub async fn wait_for_successes(&self, skipped: usize) -> Result<()> {
        until("enough calls to succeed", async || {
            match check::enough(&self.workload.load.recorded().ops[skipped..]).first() {
                Some(lack) => bail!("{lack}"),
                None => Ok(()),
            }
        })
        .await
    }

    /// Injects a fault, and returns the number by which to heal it.
    pub async fn inject(&mut self, name: impl fmt::Display, fault: Fault) -> Result<usize> {
        let (number, start) = (self.history.faults.len(), self.cluster.clock.now());
        let name = format!("{name}: {}", fault.inject(&mut self.cluster, number).await?);
        let clock_jump = fault.clock_jump();
        self.history.faults.push(FaultSpan { name, start, end: start, clock_jump });
        self.in_force.push((number, fault));
        Ok(number)
    }

    pub fn heal(&mut self, number: usize) -> Result<()> {
        for (_, fault) in self.in_force.extract_if(.., |(found, _)| *found == number) {
            fault.heal(&mut self.cluster, number)?;
            self.history.faults[number].end = self.cluster.clock.now();
        }
        Ok(())
    }

    /// Plays the rounds. A rollback of all nodes is left to [`finish`](Self::finish).
    pub async fn follow(&mut self, schedule: &Schedule) -> Result<()> {
        self.full_rollback = schedule.full_rollback;
        for round in &schedule.rounds {
            self.cluster.start_all()?;
            if self.cluster.is_rebuilding && !round.may_overlap_rollback() {
                self.cluster.settle().await.context("after the rollback of a node")?;
            }
            if let Some(copy) = round.copy {
                self.take_copy(copy).await?;
            }
            sleep(round.quiet).await;
            let layout = self.cluster.layout().await?;
            self.play(&round.faults, &layout, |_| ()).await?;
            // A later restart could hide that the nodes never found each other.
            if round.has(Kind::SwapAddresses) {
                self.cluster.settle().await.context("after nodes swapped their addresses")?;
            }
        }
        Ok(())
    }

    /// Returns once the node has gone on from its copy in a healthy cluster, so that the copy lacks
    /// acknowledged writes and every peer has seen a later state.
    async fn take_copy(&mut self, NodeCopy { pick, method }: NodeCopy) -> Result<()> {
        self.cluster.settle().await?;
        let nodes = self.cluster.members();
        self.cluster.copy(&[nodes[pick % nodes.len()]], method).await?;
        self.cluster.settle().await?;
        self.make_progress().await
    }

    /// Injects and heals the faults of one round, and calls `begun` as each has come into force.
    /// Times count from one step to the next, so a slow step shortens no fault.
    pub async fn play(
        &mut self,
        faults: &[ScheduledFault],
        layout: &Layout,
        mut begun: impl FnMut(&FaultyCluster),
    ) -> Result<()> {
        let mut steps = BTreeSet::new();
        for (index, scheduled) in faults.iter().enumerate() {
            steps.extend([(scheduled.span.start, index), (scheduled.span.end, index)]);
        }
        let (mut numbers, mut reached) = (vec![None; faults.len()], Duration::ZERO);
        for (time, index) in steps {
            sleep(time - std::mem::replace(&mut reached, time)).await;
            if let Some(number) = numbers[index] {
                self.heal(number)?;
            } else {
                let ScheduledFault { kind, seed, .. } = faults[index];
                let fault = kind.choose_targets(layout, &mut StdRng::seed_from_u64(seed));
                numbers[index] = Some(self.inject(kind, fault).await?);
                begun(&self.cluster);
            }
        }
        Ok(())
    }

    /// Heals all faults, reads everything back, and checks and saves the history.
    ///
    /// `script` is the result of injecting the faults. Once a cluster is up, any error there or in
    /// its recovery counts as a violation, and the evidence is kept.
    pub async fn finish(mut self, script: Result<()>) -> Result<Finished> {
        while let Some(&(number, _)) = self.in_force.last() {
            self.heal(number)?;
        }
        let Self { mut cluster, workload, mut history, full_rollback, folder, .. } = self;
        cluster.start_all()?;
        let settled = cluster.settle().await;
        let reads = workload.finish(&mut cluster, &mut history).await;
        let compared = cluster.digests().await.map(|digests| history.digests = digests);
        let results = [script, settled].into_iter().chain(reads).chain([compared]);
        let mut errors: Vec<_> = results.filter_map(Result::err).collect();
        // A cluster that has already failed keeps its data as evidence.
        if let Some(plan) = full_rollback.filter(|_| errors.is_empty()) {
            errors.extend(rollback::perform(plan, &mut cluster, &mut history).await.err());
        }
        history.incidents = cluster.shut_down()?;
        history.incidents.extend(errors.iter().map(|error| format!("{error:#}")));
        cluster.save_logs(&folder)?;
        history.add_grants(cluster.take_grants()?);

        let verdict = check::check(&history);
        report::write(&history, &verdict, &folder)?;
        if !verdict.violations.is_empty() {
            cluster.save_data(&folder)?;
        }
        Ok(Finished { history, verdict, folder })
    }
}

/// `Finished` is a run that has been checked and saved.
pub struct Finished {
    pub history: History,
    pub verdict: Verdict,
    pub folder: PathBuf,
}

impl Finished {
    pub fn passed(&self) -> bool {
        self.verdict.violations.is_empty()
    }

    /// Returns for how long at least one fault was in force.
    pub fn time_under_faults(&self) -> Duration {
        let (mut total, mut counted_to) = (Duration::ZERO, Duration::ZERO);
        for fault in &self.history.faults {
            total += fault.end.saturating_sub(fault.start.max(counted_to));
            counted_to = counted_to.max(fault.end);
        }
        total
    }

    /// Formats the first violation that each checker found, and the folder with the rest.
    pub fn violation_summary(&self) -> String {
        let mut seen = BTreeSet::new();
        let firsts = self.verdict.violations.iter().filter(|found| seen.insert(found.checker));
        let text: String = firsts.map(|violation| format!("{violation}\n")).collect();
        let indented: String = text.lines().map(|line| format!("    {line}\n")).collect();
        format!("{indented}    see {}", self.folder.display())
    }
}

/// Formats the result and the main figures in one line, followed by any violations.
impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { history, verdict: Verdict { violations, summary }, .. } = self;
        let answered = CallKind::ALL
            .map(|kind| format!("{:.1}% of {kind}", 100.0 * summary.availability[kind].share()));
        let (faults, calls, answered) =
            (history.faults.len(), history.ops.len(), answered.join(", "));
        let facts =
            format!("{}; {faults} faults; {calls} calls; answered {answered}", history.description);
        match violations.len() {
            0 => write!(f, "ok; {facts}"),
            count => write!(f, "VIOLATIONS: {count}; {facts}\n{}", self.violation_summary()),
        }
    }
}

/// A rerun gets a folder of its own, since the failure in the last may not come again.
fn new_folder(parent: &Path, name: &str) -> Result<PathBuf> {
    fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;
    let mut folder = parent.join(name);
    for rerun in 2.. {
        match fs::create_dir(&folder) {
            Ok(()) => break,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                folder = parent.join(format!("{name}.{rerun}"));
            }
            Err(error) => return Err(error).context(format!("cannot make {}", folder.display())),
        }
    }
    Ok(folder)
}

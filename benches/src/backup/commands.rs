//! Runs the real `terse backup` and `terse restore`, and times them.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use terse_testkit::{Cluster, Launch, Spec};
use tokio::time::sleep;

use crate::deployment::add_router;

const POLL: Duration = Duration::from_millis(2);

/// A `Cost` is the duration of one backup, from the command's start to its exit, and its size.
#[derive(Serialize)]
pub struct Cost {
    pub seconds: f64,
    pub bytes: u64,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s, {:.1} MB", self.seconds, self.bytes as f64 / 1e6)
    }
}

fn backup(cluster: &Cluster, place: &str) -> Launch {
    cluster.terse().args(["backup", place]).flag("--join", cluster.join())
}

pub fn follow(cluster: &Cluster, place: &str) -> Launch {
    backup(cluster, place).args(["--follow"])
}

pub async fn full(cluster: &Cluster, place: &str) -> Result<Cost> {
    let (seconds, report) = time(cluster, "full", backup(cluster, place)).await?;
    Ok(Cost { seconds, bytes: report["bytes"].as_u64().context("the backup gave no size")? })
}

pub async fn increment(cluster: &Cluster, place: &str) -> Result<Cost> {
    let command = backup(cluster, place).args(["--incremental"]);
    let (seconds, report) = time(cluster, "increment", command).await?;
    let bytes = report["increment"]["bytes"].as_u64();
    Ok(Cost { seconds, bytes: bytes.with_context(|| format!("no increment was taken: {report}"))? })
}

/// Restores to new nodes. Returns their cluster, with a router, and the restore's seconds.
pub async fn restore(spec: &Spec, place: &str, at: Option<Timestamp>) -> Result<(Cluster, f64)> {
    let mut cluster = Cluster::start_nodes(spec.clone()).await?;
    let command = cluster.terse().args(["restore", place]).flag("--nodes", cluster.join());
    let command = command.args(at.map(|at| format!("--at={at}")));
    let (seconds, _) = time(&cluster, "restore", command).await?;
    let router = cluster.router();
    add_router(&mut cluster, "router", router).await?;
    Ok((cluster, seconds))
}

/// Runs a command to its end. Returns its seconds and the JSON that it printed.
async fn time(cluster: &Cluster, name: &str, command: Launch) -> Result<(f64, Value)> {
    let began = Instant::now();
    let mut process = cluster.sandbox.spawn(name, command.args(["--json"]))?;
    let status = loop {
        match process.ended() {
            Some(status) => break status,
            None => sleep(POLL).await,
        }
    };
    let (seconds, log) = (began.elapsed().as_secs_f64(), process.log());
    ensure!(status.success(), "`{}` failed: {log}", process.launch());
    let report = log.lines().rev().find_map(|line| serde_json::from_str(line).ok());
    Ok((seconds, report.with_context(|| format!("`{}` printed no JSON", process.launch()))?))
}

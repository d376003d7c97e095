//! Compares an increment with a full backup, and then destroys a cluster that a backup follows.
//!
//! Two restores are checked by visits: one to the backup's end, which shows how many seconds were
//! lost, and one to the moment before a bulk delete, which must have every link.

mod commands;
mod writes;

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;
use terse_testkit::{Cluster, Spec, until};
use tokio::time::sleep;

use self::commands::Cost;
use crate::args::LocalArgs;
use crate::background::{self, Observer};
use crate::deployment::{endpoint, with_cluster};
use crate::disk;
use crate::http::{Connection, Endpoint};
use crate::machine::Machine;
use crate::urls::Urls;
use crate::workload::{Link, Links};

/// One link in this many is edited before the increment, and as many are later deleted by mistake.
const ONE_IN: usize = 100;

/// The tag of the links that are deleted.
const TAG: &str = "printed";

/// How long the backup follows the load before the bulk delete, and again after it.
const FOLLOW_FOR: Duration = Duration::from_secs(15);

/// These are the flags of `terse-bench backup`.
#[derive(clap::Args)]
pub struct BackupArgs {
    /// Number of links
    #[arg(long, default_value = "5000000")]
    links: NonZeroUsize,
    /// An empty place for the backup, such as s3://bucket/prefix. It is not cleaned up [default: a
    /// temporary folder]
    #[arg(long, value_name = "DEST")]
    to: Option<String>,
    /// Visits per second while the backup follows, beside 1,000 creates per second
    #[arg(long, default_value = "5000")]
    rate: NonZeroU32,
    #[command(flatten)]
    local: LocalArgs,
}

/// A `Report` describes backups whose restores had the links that they should.
#[derive(Serialize)]
pub struct Report {
    machine: Machine,
    nodes: usize,
    links: usize,
    edited: usize,
    full: Cost,
    increment: Cost,
    /// The links that were created while the backup followed, and those that it lacks.
    created: usize,
    lost: usize,
    /// How long before the cluster's end the first lost link was acknowledged.
    lost_seconds: f64,
    restore_seconds: [f64; 2],
}

pub async fn run(args: &BackupArgs) -> Result<Report> {
    let spec = Spec { routers: 2, ..args.local.spec()? };
    with_cluster(spec, async |cluster| measure(cluster, args).await).await
}

async fn measure(cluster: &mut Cluster, args: &BackupArgs) -> Result<Report> {
    let folder = cluster.sandbox.folder().join("backup").display().to_string();
    let place = args.to.as_deref().unwrap_or(&folder);
    let (api, other) = (endpoint(cluster, 0), endpoint(cluster, 1));
    let (count, share) = (args.links.get(), args.links.get() / ONE_IN);
    ensure!(share > 0, "--links must be at least {ONE_IN}");

    eprintln!("Creating {count} links…");
    let urls = Urls::generate(count).list;
    let doomed = Links::create(&api, &urls[..share], &[TAG], None).await?;
    let mut others = Links::create(&api, &urls[share..], &[], None).await?.all().to_vec();
    disk::await_compactions(cluster).await?;

    eprintln!("Taking a full backup, editing {share} links, and taking an increment…");
    let full = commands::full(cluster, place).await?;
    writes::edit(&api, &mut others[..share]).await?;
    let increment = commands::increment(cluster, place).await?;

    eprintln!("Following the cluster under load, through a bulk delete, until it is destroyed…");
    let mut follower = cluster.sandbox.spawn("follow", commands::follow(cluster, place))?;
    let follows = async || follower.log().contains("now follows").then_some(()).context("not yet");
    until("the backup to follow", follows).await?;
    let (visited, mut created) = (Links::new(others[..share].to_vec(), None)?.into(), Vec::new());
    let mistake = async {
        sleep(FOLLOW_FOR).await;
        let before = Timestamp::now();
        writes::delete_tag(&api, TAG).await?;
        sleep(FOLLOW_FOR).await;
        Ok(before)
    };
    let loaded = writes::create_during(mistake, &api, &mut created);
    let observer = Observer::default();
    let before = background::during(loaded, (&api, &other), &visited, args.rate, &observer).await?;
    cluster.nodes.iter_mut().try_for_each(|node| node.process.kill())?;
    let destroyed_at = Instant::now();
    follower.kill()?;
    cluster.routers.clear();

    eprintln!("Restoring the backup's end…");
    let (newest, newest_seconds) = commands::restore(&cluster.spec, place, None).await?;
    let lost = lacking(&endpoint(&newest, 0), &created).await?;
    let deleted =
        Connection::open(&endpoint(&newest, 0)).await?.visit(&doomed.all()[0].code).await?.status;
    ensure!(deleted == 410, "a deleted link answered {deleted}");
    drop(newest);

    eprintln!("Restoring the moment before the bulk delete, and visiting every link…");
    let (earlier, earlier_seconds) = commands::restore(&cluster.spec, place, Some(before)).await?;
    doomed.prime(&endpoint(&earlier, 0)).await?;
    Links::new(others, None)?.prime(&endpoint(&earlier, 0)).await?;
    Ok(Report {
        machine: Machine::describe(Some(&cluster.spec.parent)),
        nodes: cluster.nodes.len(),
        links: count,
        edited: share,
        full,
        increment,
        created: created.len(),
        lost: lost.len(),
        lost_seconds: lost.first().map_or(0.0, |first| (destroyed_at - *first).as_secs_f64()),
        restore_seconds: [newest_seconds, earlier_seconds],
    })
}

/// Returns the time at which each link that answers 404 was acknowledged. The others must redirect.
async fn lacking(api: &Endpoint, created: &[(Link, Instant)]) -> Result<Vec<Instant>> {
    let (mut connection, mut lacking) = (Connection::open(api).await?, Vec::new());
    for (link, acknowledged_at) in created {
        let response = connection.visit(&link.code).await?;
        match response.status {
            404 => lacking.push(*acknowledged_at),
            _ => response.expect_redirect(&link.url)?,
        }
    }
    Ok(lacking)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { machine, nodes, links, edited, full, increment, created, lost, .. } = self;
        let time = 100.0 * increment.seconds / full.seconds;
        let bytes = 100.0 * increment.bytes as f64 / full.bytes as f64;
        let [newest, earlier] = self.restore_seconds;
        writeln!(f, "{links} links on {nodes} nodes on {machine}\n")?;
        writeln!(f, "Full       {full}")?;
        writeln!(f, "Increment  {increment}, after {edited} edits")?;
        writeln!(f, "Ratio      {time:.1}% of the time, {bytes:.1}% of the bytes")?;
        write!(f, "Destroyed  {lost} of {created} new links lost, ")?;
        writeln!(f, "from the last {:.1} s; restored in {newest:.0} s", self.lost_seconds)?;
        writeln!(f, "Mistake    every link is back; restored in {earlier:.0} s")
    }
}

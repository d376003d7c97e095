//! `terse backup`.

use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;
use jiff::Timestamp;
use serde::Serialize;
use terse_admin::Export;
use terse_backup::{Added, Continuous, Extended, FullBecause, Location, Run, Summary};

use super::adapters::ClusterSource;
use super::{ThrottleArgs, describe, open};
use crate::operate::connection::ClusterArgs;
use crate::output::{Output, count};
use crate::settings::{duration, size};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("series").args(["incremental", "follow"]).multiple(true))]
pub struct Args {
    /// A folder, or s3://BUCKET/PREFIX. For a plain backup it must be new or empty
    dest: Location,

    /// Add what has changed to the backup in DEST, or take a full one if that is needed
    #[arg(long)]
    incremental: bool,

    /// Keep adding what changes, every 2 s, until a stop signal
    #[arg(long)]
    follow: bool,

    /// Remove what is not needed for a restore to this long ago, and take a full backup this often
    /// [default: remove nothing]
    #[arg(long, value_name = "DURATION", requires = "series", value_parser = parse_keep)]
    keep: Option<Duration>,

    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    throttle: ThrottleArgs,
}

fn parse_keep(text: &str) -> Result<Duration, String> {
    let longest = Duration::from_hours(3650 * 24);
    duration::parse_within(text, Duration::from_secs(1)..=longest, "1s to 3650d")
}

/// What `--incremental` has done.
#[derive(Serialize)]
struct Report {
    /// `full` if a full backup was taken, and otherwise `incremental`.
    kind: &'static str,
    began_at: Timestamp,
    increment: Option<Added>,
    full: Option<Summary>,
    full_because: Option<FullBecause>,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let (place, dest) = (&open(&args.dest)?, &args.dest);
    let connect =
        async || anyhow::Ok(ClusterSource(Export::open(args.cluster.connect().await?).await?));
    if !args.incremental && !args.follow {
        let take = async |run: &Run| Ok(terse_backup::take(place, &connect().await?, run).await?);
        let summary = args.throttle.run(take).await?;
        return output.result(&summary, format_args!("{}\nIt is in {dest}.", describe(&summary)));
    }
    let extend = async |run: &Run| {
        let source = &connect().await?;
        source.0.check_changelog()?;
        let series = Continuous { place, source, keep: args.keep, run };
        if args.follow { match series.follow().await? {} } else { Ok(series.extend().await?) }
    };
    if args.follow {
        return args.throttle.run_until_stopped(extend).await.map(drop);
    }
    let Extended { began_at, increment, full } = args.throttle.run(extend).await?;
    let text = match (&full, increment.unwrap_or_default()) {
        (Some((_, summary)), _) => format!("{}\nIt is a full one, in {dest}.", describe(summary)),
        (None, Added { changes, bytes }) => format!(
            "Added {} ({}) to {dest}, which now holds every change to a link before {began_at:.0}.",
            count(changes, "change"),
            size::show(bytes)
        ),
    };
    let (kind, (full_because, full)) =
        (if full.is_some() { "full" } else { "incremental" }, full.unzip());
    output.result(&Report { kind, began_at, increment, full, full_because }, text)
}

//! `terse restore`.

use anyhow::Result;
use futures_util::{TryFutureExt, future::try_join_all};
use jiff::Timestamp;
use serde::Serialize;
use terse_admin::{self as admin, AdminClient, Export, Restore};
use terse_api::Key;
use terse_backup::{Backup, Location, Margin, Plan, Run, Summary, Target, check};
use terse_model::{Length, Registry};
use terse_protocol::Counters;
use terse_table::thousands;
use terse_wire::{Credentials, Secret};

use super::adapters::ClusterTarget;
use super::{ThrottleArgs, describe, open};
use crate::operate::connection::new_cluster;
use crate::output::{self, Output, keys, table_with_header};
use crate::settings::{Address, SecretArg, moment};

/// The keys that the text lists. The JSON has all.
const MAX_SHOWN_KEYS: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// A backup's folder, or s3://BUCKET/PREFIX
    source: Location,

    /// The new cluster's nodes, each running and on an empty folder
    #[arg(long, env = "TERSE_NODES", value_name = "A,B,C", required_unless_present = "check")]
    #[arg(value_delimiter = ',', value_parser = Address::peer)]
    nodes: Vec<Address>,

    /// How many ranges to begin with [default: 16, or more for many nodes or links]
    #[arg(long, env = "TERSE_RANGES", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    ranges: Option<u32>,

    /// Copies of each range [default: 3, or the number of nodes if that is less]
    #[arg(long, env = "TERSE_REPLICAS", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    replicas: Option<u8>,

    /// How many IDs of each code length to skip, since they may have been issued after the backup
    /// [default: 10 billion, plus 1 billion for each day of the backup's age]
    #[arg(long, value_name = "N")]
    skip_ids: Option<u64>,

    /// Restore the links as they were at this time, such as 2030-01-31T12:00:00Z, or this long ago
    /// [default: the newest state]
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    at: Option<Timestamp>,

    /// Only read the backup and check its integrity; needs no nodes and no secret
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    throttle: ThrottleArgs,
    #[command(flatten)]
    secret: SecretArg,
}

#[derive(Serialize)]
struct Report {
    cluster: String,
    from: Summary,
    earlier_restores: usize,
    lengths: Vec<SkippedIds>,
    /// The API keys that work in the restored cluster, even if they were revoked after the backup.
    keys: Vec<Key>,
}

/// How many IDs of one code length were skipped, and how many remain.
#[derive(Serialize)]
struct SkippedIds {
    length: Length,
    skipped: u64,
    left: u64,
    retired: bool,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    if args.check {
        let store = open(&args.source)?;
        let check = async |run: &Run| {
            Ok(check(Backup::open(&store, args.at, run).await?, run).await?.0.summary())
        };
        let summary = args.throttle.run(check).await?;
        return output.result(&summary, format_args!("{}\nIt is intact.", describe(&summary)));
    }
    let report = args.throttle.run(async |run| restore(&args, run).await).await?;
    output.result(&report, report.text())?;
    if let Some(warning) = report.warning() {
        output::warn(warning);
    }
    Ok(())
}

async fn restore(args: &Args, run: &Run<'_>) -> Result<Report> {
    let new = new_cluster(&args.nodes, args.ranges, args.replicas)?;
    let (secret, store) = (args.secret.get()?, open(&args.source)?);
    try_join_all(args.nodes.iter().map(|node| check_node(&secret, node))).await?;

    let checked = check(Backup::open(&store, args.at, run).await?, run).await?;
    let backup = &checked.0;
    let margin = args.skip_ids.map_or(Margin::ByAge, Margin::Exactly);
    let plan = Plan::new(&checked, margin, Timestamp::now()).await?;
    let (id, bytes, catalog) = (backup.id(), backup.item_bytes(), plan.catalog.clone());
    let cluster = ClusterTarget(Restore::begin(&secret, new, id, bytes, catalog).await?);
    plan.execute(&cluster, run).await?;
    Ok(Report {
        cluster: cluster.cluster().to_string(),
        from: backup.summary(),
        earlier_restores: plan.earlier_restores(&cluster),
        lengths: skips(&backup.catalog.counters, &cluster.backed_up().counters),
        keys: valid_keys(&backup.catalog.registry),
    })
}

/// Finds a wrong address or secret early, since checking a backup can take hours.
async fn check_node(secret: &Secret, node: &Address) -> Result<(), admin::Error> {
    let seeds = [node.to_string()];
    match AdminClient::find(Credentials::new(secret), &seeds).and_then(Export::open).await {
        Ok(_) => return Err(admin::Error::NotEmpty(node.to_string())),
        // A starting node may be half restored, so it is not yet known to be of another cluster.
        Err(error @ admin::Error::Starting(_)) => return Err(error),
        Err(error @ admin::Error::Unreachable { .. }) => {
            output::warn(format_args!("{error}; it is needed once the backup is checked"));
        }
        Err(_) => {}
    }
    Ok(())
}

fn skips(before: &Counters, after: &Counters) -> Vec<SkippedIds> {
    let skip = |length| {
        let left = after.left(length);
        SkippedIds { length, skipped: before.left(length) - left, left, retired: left == 0 }
    };
    Length::ALL.map(skip).into()
}

fn valid_keys(registry: &Registry) -> Vec<Key> {
    let mut keys: Vec<_> = registry.keys().collect();
    keys.sort_by_key(|key| key.id);
    keys.into_iter().map(|key| Key::describe(key, registry)).collect()
}

impl Report {
    fn text(&self) -> String {
        let since = match self.earlier_restores {
            0 => "since the backup".to_owned(),
            1 => "since the backup or its earlier restore".to_owned(),
            count => format!("since the backup or its {count} earlier restores"),
        };
        let row = |skip: &SkippedIds| {
            let left = if skip.retired { "none: retired".to_owned() } else { thousands(skip.left) };
            [skip.length.to_string(), thousands(skip.skipped), left]
        };
        let more = match self.keys.len().saturating_sub(MAX_SHOWN_KEYS) {
            0 => String::new(),
            more => format!("\nand {} more, which `terse keys list` shows", thousands(more as u64)),
        };
        format!(
            "{}\nCodes that may have been issued {since} are skipped:\n{}\n\
             These API keys were valid at {:.0}, and now work again. Revoke any that were revoked since:\n{}{more}\n\
             Cluster {} is ready. Start its routers.",
            describe(&self.from),
            table_with_header(["LENGTH", "SKIPPED", "LEFT"], self.lengths.iter().map(row)),
            self.from.finished_at,
            table_with_header(keys::HEADER, self.keys.iter().take(MAX_SHOWN_KEYS).map(keys::row)),
            self.cluster,
        )
    }

    fn warning(&self) -> Option<String> {
        let default = Length::DEFAULT;
        self.lengths[default.slot()].retired.then(|| {
            let remedy = match self.lengths.iter().find(|skip| !skip.retired) {
                Some(skip) => format!("an alias or a length of {} or more", skip.length),
                None => "an alias".to_owned(),
            };
            format!(
                "the default code length, {default}, is retired: all links work, but a create now \
                 fails unless it gives {remedy}; see --skip-ids in docs/operations/backup.md"
            )
        })
    }
}

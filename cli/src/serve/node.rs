//! `terse node`.

use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use terse_node::{ClickSettings, ClusterSettings, Config, Node};
use terse_protocol::clicks::Retention;
use terse_wire::Secret;

use super::listener::listen;
use super::monitor::Probe;
use super::process::ProcessArgs;
use crate::error::usage;
use crate::settings::{Address, SecretArg, duration, size};

/// The zone of every node that is not given one.
const DEFAULT_ZONE: &str = "default";

/// Zone names are limited because every copy of the directory stores them.
const MAX_ZONE_CHARS: usize = 64;

/// With a shorter `--dead-after`, an ordinary election could get a node declared dead.
const MIN_DEAD_AFTER: Duration = Duration::from_secs(3);

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub struct Args {
    /// The folder that holds this node's data; created if it is missing
    #[arg(long, value_name = "DIR")]
    data: PathBuf,

    /// Where to listen for other nodes and routers
    #[arg(long, value_name = "ADDR")]
    listen: Address,

    /// The address at which others reach this node [default: --listen, unless that is a wildcard]
    #[arg(long, value_name = "ADDR", value_parser = Address::peer)]
    advertise: Option<Address>,

    /// Nodes of the cluster, which a node on an empty folder joins; the list may include this one
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', value_parser = Address::peer)]
    join: Vec<Address>,

    /// The rack or availability zone; a range's replicas are spread over zones
    #[arg(long, default_value = DEFAULT_ZONE, value_parser = parse_zone)]
    zone: String,

    /// Rebuild a node's replicas elsewhere once it has been unreachable this long [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = parse_dead_after)]
    dead_after: Option<Duration>,

    #[command(flatten)]
    storage: StorageArgs,
    #[command(flatten)]
    secret: SecretArg,
    #[command(flatten)]
    process: ProcessArgs,
}

/// The settings that `terse node` and `terse dev` share.
#[derive(clap::Args)]
pub struct StorageArgs {
    /// A node's memory, over half of it for caches, indexes and write buffers
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size::parse_positive)]
    memory: u64,

    /// The Raft log kept for each range; a replica that is further behind gets a snapshot
    #[arg(long, value_name = "SIZE", default_value = "32MiB", value_parser = size::parse_positive)]
    log_size: u64,

    /// Split a range that holds more than this, before compression [default: 64GiB]
    #[arg(long, value_name = "SIZE", value_parser = size::parse_positive)]
    range_size: Option<u64>,

    /// The most that a node sends to new replicas per second
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = size::parse_positive)]
    move_rate: u64,

    /// Shrink a link to a tombstone this long after it has expired, or `never`
    #[arg(long, value_name = "DURATION", default_value = "never", value_parser = parse_keep)]
    keep_expired: Keep,

    /// How long past versions and deleted links can be brought back, and changes can be read
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = parse_history)]
    keep_history: Duration,

    /// The longest that clicks wait to be merged into rollups; statistics include them at once
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_period)]
    rollup_every: Duration,

    /// How long hourly click counts are kept
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = parse_retention)]
    keep_hours: Duration,

    /// How long daily click counts are kept; totals are kept for ever
    #[arg(long, value_name = "DURATION", default_value = "730d", value_parser = parse_retention)]
    keep_days: Duration,
}

impl StorageArgs {
    /// Returns the configuration of a node in the default zone.
    pub fn config(
        &self,
        data: PathBuf,
        listener: TcpListener,
        advertise: String,
        join: Vec<String>,
        secret: Secret,
        threads: NonZeroUsize,
    ) -> Config {
        let Self { memory, log_size, range_size, move_rate, keep_expired, .. } = *self;
        let Self { rollup_every, keep_hours, keep_days, keep_history, .. } = *self;
        Config {
            data,
            listener,
            advertise,
            zone: DEFAULT_ZONE.to_owned(),
            join,
            secret,
            memory,
            threads,
            log_size,
            move_rate,
            keep_expired,
            keep_history,
            clicks: ClickSettings { rollup_every, keep_hours, keep_days },
            cluster_settings: ClusterSettings { range_size, dead_after: None },
        }
    }
}

fn parse_period(text: &str) -> Result<Duration, String> {
    duration::parse_within(text, Duration::from_secs(1)..=DAY, "1s to 24h")
}

fn parse_history(text: &str) -> Result<Duration, String> {
    duration::parse_within(text, Duration::from_secs(1)..=3650 * DAY, "1s to 3650d")
}

fn parse_retention(text: &str) -> Result<Duration, String> {
    let days = Retention::LONGEST.as_secs() / DAY.as_secs();
    duration::parse_within(text, DAY..=Retention::LONGEST, &format!("1d to {days}d"))
}

/// A retention time, with `None` for ever. The alias stops clap from making the flag optional.
type Keep = Option<Duration>;

fn parse_keep(text: &str) -> Result<Keep, terse_api::DurationError> {
    (text != "never").then(|| terse_api::parse_duration(text)).transpose()
}

fn parse_zone(text: &str) -> Result<String, String> {
    let is_plain =
        (1..=MAX_ZONE_CHARS).contains(&text.chars().count()) && !text.contains(char::is_control);
    is_plain
        .then(|| text.to_owned())
        .ok_or(format!("give 1 to {MAX_ZONE_CHARS} visible characters"))
}

fn parse_dead_after(text: &str) -> Result<Duration, String> {
    duration::parse_within(text, MIN_DEAD_AFTER.., &format!("at least {MIN_DEAD_AFTER:?}"))
}

pub async fn run(args: Args) -> Result<()> {
    let secret = args.secret.get()?;
    if args.listen.is_wildcard() && args.advertise.is_none() {
        return Err(
            usage!("--advertise is needed: others cannot connect to {}", args.listen).into()
        );
    }
    let data = crate::dev_dir::node_folder(args.data)?;
    let (stop, monitor) = args.process.set_up()?;
    let listener = listen("node", &args.listen)?;
    let bound = args.listen.with_port(listener.local_addr()?.port());
    let advertise = args.advertise.unwrap_or(bound).to_string();
    let (join, threads) = (Address::strings(&args.join), args.process.threads());
    let mut config = args.storage.config(data, listener, advertise, join, secret, threads);
    (config.zone, config.cluster_settings.dead_after) = (args.zone, args.dead_after);
    let node = Node::start(config).await?;

    monitor.watch(vec![Probe::Node(node.probe())]);
    tokio::select! {
        () = stop.received() => {}
        _ = node.failed() => {}
    }
    monitor.stopping();
    node.stop().await.context("the node failed")
}

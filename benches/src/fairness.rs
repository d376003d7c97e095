//! Has one owner flood a router's API, and counts how many of another owner's calls succeed.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};
use futures_util::future::{try_join, try_join_all};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use terse_table::Table;
use terse_testkit::{Cluster, Spec};
use tokio::time::sleep;

use crate::args::{LocalArgs, MAX_CONNECTIONS, positive_duration};
use crate::deployment::{endpoint, with_cluster};
use crate::http::{Connection, Endpoint};
use crate::load::{self, Session};
use crate::machine::{Cores, Machine};
use crate::measurement::{Latency, Measurement};
use crate::plan::Plan;

const BATCH: usize = 100;

/// The other owner sends each of these calls at this rate, over connections of their own.
const QUIET_CALLS: [Call; 3] = [Call::Create, Call::Read, Call::List];
const QUIET_RATE: u32 = 20;
const QUIET_CONNECTIONS: usize = 64;

/// These are the flags of `terse-bench fairness`.
#[derive(clap::Args)]
pub struct FairnessArgs {
    /// Flood only with these calls
    #[arg(long, value_delimiter = ',')]
    only: Vec<Call>,
    /// The flood's rate, as a multiple of what the router serves
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..=100))]
    times: u32,
    /// Connections that carry the flood
    #[arg(long, short, default_value_t = 6000, value_parser = value_parser!(u16).range(1..=i64::from(MAX_CONNECTIONS)))]
    connections: u16,
    /// How long each flood is measured
    #[arg(long, short, default_value = "15s", value_parser = positive_duration)]
    duration: Duration,
    #[command(flatten)]
    local: LocalArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
enum Call {
    /// One link per request
    Create,
    /// 100 links per request
    Batch,
    /// Read one link
    Read,
    /// A page of 100 links
    List,
}

/// A `Report` has one row for each kind of flood.
#[derive(Serialize)]
pub struct Report {
    machine: Machine,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    flood: Call,
    /// The calls a second that the router serves without overload.
    capacity: f64,
    /// The calls a second that the flood got an answer to. It can send no more than that.
    sent: f64,
    served: f64,
    quiet: Vec<QuietCalls>,
}

/// What became of the other owner's calls of one kind.
#[derive(Serialize)]
struct QuietCalls {
    call: Call,
    /// A call that found no free connection is among these, and has failed.
    due: u64,
    succeeded: u64,
    latency_us: Latency,
}

/// An owner, with the code of one of its links.
#[derive(Clone)]
struct Owner {
    api: Endpoint,
    link: Arc<str>,
}

/// Sends one kind of call, and counts those that succeed.
struct Caller {
    connection: Connection,
    call: Call,
    link: Arc<str>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    answered: AtomicU64,
    succeeded: AtomicU64,
}

fn new_link() -> Value {
    json!({"url": format!("https://example.com/{:x}", rand::random::<u128>())})
}

impl Session for Caller {
    async fn exchange(&mut self) -> Result<()> {
        let connection = &mut self.connection;
        let (response, status) = match self.call {
            Call::Create => (connection.call_with("POST", "links", &new_link()).await?, 201),
            Call::Batch => (connection.call_with("POST", "batch", &*LINKS).await?, 200),
            Call::Read => (connection.call("GET", &self.link).await?, 200),
            Call::List => (connection.call("GET", "links?limit=100").await?, 200),
        };
        self.counts.answered.fetch_add(1, Relaxed);
        if !response.is_shed()? {
            response.expect_status(status)?;
            self.counts.succeeded.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

/// The body of every batch. It is encoded once, so that the generator keeps up.
static LINKS: LazyLock<Box<RawValue>> = LazyLock::new(|| {
    to_raw_value(&json!({"links": Vec::from_iter((0..BATCH).map(|_| new_link()))}))
        .expect("it is JSON")
});

impl Owner {
    async fn add(cluster: &Cluster, name: &str) -> Result<Owner> {
        let admin = endpoint(cluster, 0);
        let mut connection = Connection::open(&admin).await?;
        let issued =
            connection.call_with("POST", "keys", &json!({"owner": name, "role": "editor"})).await?;
        let api =
            admin.with_key(issued.expect_json::<Value>(201)?["key"].as_str().context("no key")?);
        let mut connection = Connection::open(&api).await?;
        connection.call_with("POST", "batch", &*LINKS).await?.expect_status(200)?;
        let link = json!({"url": "https://example.com/", "alias": name});
        connection.call_with("POST", "links", &link).await?.expect_status(201)?;
        Ok(Owner { api, link: format!("links/{name}").into() })
    }

    async fn send(&self, call: Call, plan: Plan, counts: &Arc<Counts>) -> Result<Measurement> {
        let open = || {
            let (Owner { api, link }, counts) = (self.clone(), counts.clone());
            async move { Ok(Caller { connection: Connection::open(&api).await?, call, link, counts }) }
        };
        load::run(&plan, &[], open).await
    }

    async fn send_quietly(&self, call: Call, duration: Duration) -> Result<QuietCalls> {
        let (plan, counts) =
            (Plan::new(QUIET_CONNECTIONS, Duration::ZERO, duration), Arc::default());
        let run =
            self.send(call, Plan { rate: NonZeroU32::new(QUIET_RATE), ..plan }, &counts).await?;
        let (due, succeeded) =
            (counts.answered.load(Relaxed) + run.unsent, counts.succeeded.load(Relaxed));
        Ok(QuietCalls { call, due, succeeded, latency_us: run.latency_us })
    }
}

async fn measure(cluster: &Cluster, flood: Call, args: &FairnessArgs, cores: Cores) -> Result<Row> {
    let (noisy, quiet) = (Owner::add(cluster, "noisy").await?, Owner::add(cluster, "quiet").await?);
    let (warmup, duration) = (args.duration / 5, args.duration);
    let connections = if let Call::Create | Call::Read = flood { 256 } else { 16 };
    let (plan, counts) = (
        Plan { core: Some(cores.generator), ..Plan::new(connections, warmup, duration / 3) },
        Arc::default(),
    );
    let capacity = noisy.send(flood, plan, &counts).await?.rate;
    ensure!(
        counts.answered.load(Relaxed) == counts.succeeded.load(Relaxed),
        "calls were refused without a flood"
    );

    // The flood outlasts the other owner's calls at both ends.
    let rate = NonZeroU32::new((capacity * f64::from(args.times)).ceil() as u32);
    let plan = Plan {
        connections: args.connections.into(),
        rate,
        duration: duration + 2 * warmup,
        ..plan
    };
    let flood_counts = Arc::<Counts>::default();
    let beside = async {
        while flood_counts.answered.load(Relaxed) == 0 {
            sleep(Duration::from_millis(10)).await;
        }
        sleep(warmup).await;
        let read =
            || [&flood_counts.answered, &flood_counts.succeeded].map(|it| it.load(Relaxed) as f64);
        let (began, before) = (Instant::now(), read());
        let run = try_join_all(QUIET_CALLS.map(|call| quiet.send_quietly(call, duration))).await?;
        let (seconds, after) = (began.elapsed().as_secs_f64(), read());
        Ok((run, [0, 1].map(|it| (after[it] - before[it]) / seconds)))
    };
    let (_, (run, [sent, served])) =
        try_join(noisy.send(flood, plan, &flood_counts), beside).await?;
    Ok(Row { flood, capacity, sent, served, quiet: run })
}

pub async fn run(args: &FairnessArgs) -> Result<Report> {
    let cores = Cores::choose()?;
    let spec = Spec { core: Some(cores.servers), ..args.local.spec()? };
    let (machine, mut rows) = (Machine::describe(Some(&spec.parent)), Vec::new());
    let is_wanted = |call: &&Call| args.only.is_empty() || args.only.contains(call);
    for &call in Call::value_variants().iter().filter(is_wanted) {
        eprintln!("Flooding: {call:?}…");
        rows.push(
            with_cluster(spec.clone(), async |cluster| measure(cluster, call, args, cores).await)
                .await?,
        );
    }
    Ok(Report { machine, rows })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\nAll servers share one core. Rates are calls a second.\n", self.machine)?;
        writeln!(f, "For the other owner's calls: successes, and the median and p99 in ms.\n")?;
        let header = ["Flood", "Capacity", "Sent", "Served", "Creates", "Reads", "Lists"];
        let mut table = Table(vec![header.map(String::from)]);
        table.0.extend(self.rows.iter().map(|row| {
            let [creates, reads, lists] = [0, 1, 2].map(|place| {
                let QuietCalls { due, succeeded, latency_us: Latency { p50, p99, .. }, .. } =
                    row.quiet[place];
                format!("{succeeded} of {due}; {:.0}, {:.0}", p50 / 1e3, p99 / 1e3)
            });
            let sent = format!("{:.0} ({:.1}×)", row.sent, row.sent / row.capacity);
            let [capacity, served] = [row.capacity, row.served].map(|it| format!("{it:.0}"));
            [format!("{:?}", row.flood), capacity, sent, served, creates, reads, lists]
        }));
        table.fmt(f)
    }
}

//! Compares a cluster that has many keys and domains with one that has ten of each.
//!
//! Both clusters run throughout and alternate, since a machine's speed drifts.

use std::fmt;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};
use serde_json::json;
use terse_table::Table;
use terse_testkit::{Cluster, Spec};

use crate::args::{LocalArgs, positive_duration};
use crate::deployment::endpoint;
use crate::disk;
use crate::http::{Connection, Endpoint};
use crate::load::{self, Session};
use crate::machine::Machine;
use crate::memory::resident_mib;
use crate::plan::Plan;
use crate::spread::Spread;

const FEW: usize = 10;
const KEYS_PER_OWNER: usize = 4;
const FILL_CONNECTIONS: usize = 128;

/// Calls are spread over this many keys, and visits over this many domains, if there are so many.
const IN_USE: usize = 5000;

const DESTINATION: &str = "https://example.com/";

/// These are the flags of `terse-bench registry`.
#[derive(clap::Args)]
pub struct RegistryArgs {
    /// Number of keys in the large cluster. An owner has four
    #[arg(long, default_value = "200000")]
    keys: NonZeroUsize,
    /// Number of domains in the large cluster
    #[arg(long, default_value = "20000")]
    domains: NonZeroUsize,
    /// Number of runs of each call on each cluster
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
    /// How long each run lasts
    #[arg(long, short, default_value = "2s", value_parser = positive_duration)]
    duration: Duration,
    #[command(flatten)]
    local: LocalArgs,
}

/// Each pair in a `Report` is for the small cluster, and then the large one.
#[derive(Serialize)]
pub struct Report {
    machine: Machine,
    keys: [usize; 2],
    domains: [usize; 2],
    runs: usize,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    figure: String,
    values: [Spread; 2],
}

/// Making keys comes last, since it adds to the small cluster's.
#[derive(Clone, Copy)]
enum Call {
    Visit,
    ReadLink,
    MakeKey,
}

/// A filled cluster, with the keys and hosts that are in use.
struct Side {
    cluster: Cluster,
    keys: Arc<[String]>,
    hosts: Arc<[String]>,
}

#[derive(Deserialize)]
struct Issued {
    id: String,
    key: String,
}

/// Does `work` for each number over many connections, and returns its results.
async fn for_each<T>(
    api: &Endpoint,
    numbers: Range<usize>,
    work: impl AsyncFn(&mut Connection, usize) -> Result<T>,
) -> Result<Vec<T>> {
    let lane = async |first| {
        let (mut connection, mut results) = (Connection::open(api).await?, Vec::new());
        for number in numbers.clone().skip(first).step_by(FILL_CONNECTIONS) {
            results.push(work(&mut connection, number).await?);
        }
        anyhow::Ok(results)
    };
    Ok(try_join_all((0..FILL_CONNECTIONS).map(lane)).await?.into_iter().flatten().collect())
}

impl Side {
    async fn start(spec: Spec, keys: usize, domains: usize) -> Result<Side> {
        eprintln!("Creating {keys} keys and {domains} domains…");
        let cluster = Cluster::start(spec).await?;
        let (api, host) = (endpoint(&cluster, 0), |number| format!("go.customer-{number}.example"));
        let add_domain = async |connection: &mut Connection, number: usize| {
            connection
                .call_with("POST", "domains", &json!({"host": host(number)}))
                .await?
                .expect_status(201)?;
            if !number.is_multiple_of(domains.div_ceil(IN_USE)) {
                return Ok(None);
            }
            let link = json!({"url": DESTINATION, "alias": "sale", "domain": host(number)});
            connection.call_with("POST", "links", &link).await?.expect_status(201)?;
            Ok(Some(host(number)))
        };
        let add_key = async |connection: &mut Connection, number: usize| {
            let key =
                json!({"owner": format!("team-{}", number / KEYS_PER_OWNER), "role": "editor"});
            let Issued { key, .. } =
                connection.call_with("POST", "keys", &key).await?.expect_json(201)?;
            if !number.is_multiple_of(keys.div_ceil(IN_USE)) {
                return Ok(None);
            }
            connection.set_key(&key);
            let link = json!({"url": DESTINATION, "alias": alias_of(&key)});
            connection.call_with("POST", "links", &link).await?.expect_status(201)?;
            connection.set_key(&cluster.spec.admin_key);
            Ok(Some(key))
        };
        let fill = async {
            anyhow::Ok([
                for_each(&api, 0..keys, add_key).await?,
                for_each(&api, 0..domains, add_domain).await?,
            ])
        };
        let made = fill.await.map_err(|error| cluster.explain(&error))?;
        let [keys, hosts] = made.map(|all| all.into_iter().flatten().collect());
        disk::await_compactions(&cluster).await?;
        Ok(Side { cluster, keys, hosts })
    }

    /// Returns the milliseconds from a router's start until it accepts a key, and then its memory.
    async fn restart_router(&mut self) -> Result<[f64; 2]> {
        let (api, began) = (endpoint(&self.cluster, 0).with_key(&self.keys[0]), Instant::now());
        let router = &mut self.cluster.routers[0];
        router.process.restart()?;
        router.ready().await?;
        Connection::open(&api).await?.call("GET", "me").await?.expect_status(200)?;
        Ok([began.elapsed().as_secs_f64() * 1e3, resident_mib(&router.process)?])
    }
}

/// Returns the alias of the link that a key has made.
fn alias_of(key: &str) -> &str {
    &key[key.len() - 16..]
}

struct Caller {
    connection: Connection,
    call: Call,
    keys: Arc<[String]>,
    hosts: Arc<[String]>,
    made: Option<String>,
}

impl Session for Caller {
    async fn exchange(&mut self) -> Result<()> {
        let any = |all| <[String]>::choose(all, &mut rand::rng()).expect("there is one");
        match self.call {
            Call::Visit => {
                self.connection.set_host(any(&self.hosts));
                self.connection.visit("sale").await?.expect_redirect(DESTINATION)
            }
            Call::ReadLink => {
                let key = any(&self.keys);
                self.connection.set_key(key);
                self.connection
                    .call("GET", &format!("links/{}", alias_of(key)))
                    .await?
                    .expect_status(200)
            }
            Call::MakeKey => {
                let key = json!({"owner": "team-0", "role": "viewer"});
                let Issued { id, .. } =
                    self.connection.call_with("POST", "keys", &key).await?.expect_json(201)?;
                self.made = Some(id);
                Ok(())
            }
        }
    }

    /// Revokes the new key, so that the number of keys stays as it is.
    async fn follow_up(&mut self) -> Result<()> {
        let Some(id) = self.made.take() else { return Ok(()) };
        self.connection.call("DELETE", &format!("keys/{id}")).await?.expect_status(204)
    }
}

pub async fn run(args: &RegistryArgs) -> Result<Report> {
    let (spec, runs) = (args.local.spec()?, args.runs.get());
    let machine = Machine::describe(Some(&spec.parent));
    let (keys, domains) = ([FEW, args.keys.get()], [FEW, args.domains.get()]);
    let large = Side::start(spec.clone(), keys[1], domains[1]).await?;
    let mut sides = [Side::start(spec, FEW, FEW).await?, large];

    let mut rows = Vec::new();
    let mut add_rows = |names: [String; 2], found: [Vec<[f64; 2]>; 2]| {
        let values = |place: usize| found.each_ref().map(|runs| Spread::of(runs, |run| run[place]));
        rows.extend(
            names.into_iter().zip(0..).map(|(figure, place)| Row { figure, values: values(place) }),
        );
    };
    let order = || (0..runs).flat_map(|round| [round % 2, 1 - round % 2]);
    let calls = [
        (Call::Visit, "Cached redirect"),
        (Call::ReadLink, "Read a link"),
        (Call::MakeKey, "Make a key"),
    ];
    for (call, name) in calls {
        eprintln!("Timing: {name}…");
        let (plan, mut found) =
            (Plan::new(1, args.duration / 2, args.duration), [Vec::new(), Vec::new()]);
        for side in order() {
            let Side { cluster, keys, hosts } = &sides[side];
            let open = || {
                let (api, keys, hosts) = (endpoint(cluster, 0), keys.clone(), hosts.clone());
                async move {
                    Ok(Caller {
                        connection: Connection::open(&api).await?,
                        call,
                        keys,
                        hosts,
                        made: None,
                    })
                }
            };
            let run = load::run(&plan, &[], open).await.map_err(|error| cluster.explain(&error))?;
            found[side].push([run.latency_us.p50, 1e6 / run.rate]);
        }
        let mean = if let Call::MakeKey = call { "and revoke it, mean" } else { "mean" };
        add_rows([format!("{name}, median µs"), format!("{name}, {mean} µs")], found);
    }
    let mut found = [Vec::new(), Vec::new()];
    for side in order() {
        found[side].push(sides[side].restart_router().await?);
    }
    add_rows(["A router's start, ms".into(), "Its memory then, MiB".into()], found);
    Ok(Report { machine, keys, domains, runs, rows })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { machine, keys, domains, runs, rows } = self;
        writeln!(f, "{machine}\nMedians of {runs} runs over one connection\n")?;
        let [small, large] =
            [0, 1].map(|side| format!("{} keys, {} domains", keys[side], domains[side]));
        let mut table = Table(vec![[String::new(), small, large, "Ratio".into()]]);
        table.0.extend(rows.iter().map(|Row { figure, values: [small, large] }| {
            [
                figure.clone(),
                small.to_string(),
                large.to_string(),
                format!("{:.2}", large.median / small.median),
            ]
        }));
        table.fmt(f)
    }
}

//! Bootstraps a cluster from empty nodes, in steps that can each be repeated.
//!
//! First every node stores the plan, and only then does any start its replicas. Nodes are offered
//! the plan in the order of their folder IDs, and the plan that the first one holds wins. So a
//! second run, or two at once, finish the same cluster.

use std::{io::ErrorKind, time::Duration};

use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use terse_model::{CipherKey, Format, KeyHash, RegistryCommand, RequestId};
use terse_protocol::{
    BackedUpCatalog, Catalog, Counters, Phase, bootstrap::InitialNode, edit::RANGES_PER_NODE,
};
use terse_wire::{CallError, CallOnceError, ClusterId, ConnectError, Credentials, Secret};
use tokio::time::{Instant, sleep};

use crate::{
    AdminClient, Error,
    client::call_address,
    error::MAX_RANGES,
    request::{BootstrapPlan, Hello, Request},
    wall_clock,
};

/// This many ranges spread leaders evenly over the first handful of nodes.
const MIN_DEFAULT_RANGES: u32 = 16;

/// Three is the fewest replicas that survive the loss of one.
const DEFAULT_REPLICAS: usize = 3;

/// How long to wait for nodes that have only just started, and again for their first elections.
const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(50);

/// The nodes and settings of a cluster that `init` or a restore creates.
pub struct NewCluster {
    pub nodes: Vec<String>,
    pub ranges: Option<u32>,
    pub replicas: Option<u8>,
}

/// A description of the initialized cluster, which an earlier run may have created.
#[derive(Debug)]
pub struct Initialized {
    pub cluster: ClusterId,
    /// False if an earlier run had done everything.
    pub changed: bool,
    pub admin_keys: Vec<KeyHash>,
    pub nodes: usize,
    pub ranges: usize,
    pub replicas: u8,
}

/// Returns a power of two, as splits would have left it.
pub(crate) fn default_ranges(nodes: usize, at_least: u64) -> u32 {
    let wanted = (nodes as u64 * u64::from(RANGES_PER_NODE)).max(at_least);
    (wanted.clamp(MIN_DEFAULT_RANGES.into(), MAX_RANGES.into()) as u32).next_power_of_two()
}

pub async fn init(secret: &Secret, new: NewCluster, key: KeyHash) -> Result<Initialized, Error> {
    let now = wall_clock();
    let mut backed_up = BackedUpCatalog {
        counters: Counters::new(now),
        ..BackedUpCatalog::new(CipherKey(rand::random()))
    };
    let first_key = RegistryCommand::admin_key(key, now);
    let registry = std::sync::Arc::make_mut(&mut backed_up.registry);
    // The rules of format 1 leave the registry inline, so that it is part of the bootstrap plan.
    registry.apply_command(RequestId(0), first_key, Format::FIRST).expect("it has room");
    let (client, changed) = bootstrap(secret, new, backed_up, Phase::Serving).await?;
    client.refresh_registry().await?;
    let Catalog { directory, backed_up } = &*client.catalog();
    let admins = backed_up.registry.admin_keys().filter(|key| !key.has_expired(now));
    Ok(Initialized {
        cluster: client.cluster,
        changed,
        admin_keys: admins.map(|key| key.hash).collect(),
        nodes: directory.nodes.len(),
        ranges: directory.ranges.ranges().len(),
        replicas: directory.policy.replicas,
    })
}

/// Creates the cluster, or finishes doing so. Also returns whether anything was left to do.
pub(crate) async fn bootstrap(
    secret: &Secret,
    new: NewCluster,
    backed_up: BackedUpCatalog,
    phase: Phase,
) -> Result<(AdminClient, bool), Error> {
    let NewCluster { nodes: addresses, ranges, replicas } = new;
    let ranges = ranges.unwrap_or_else(|| default_ranges(addresses.len(), 0));
    let replicas = replicas.unwrap_or(addresses.len().min(DEFAULT_REPLICAS) as u8);
    check_options(&addresses, ranges, replicas)?;
    let credentials = &Credentials::new(secret);
    let mut nodes = describe_nodes(credentials, &addresses).await?;
    check_distinct(&nodes)?;
    let initial_node = |(_, hello): &(String, Hello)| InitialNode {
        folder: hello.folder,
        address: hello.address.clone(),
        zone: hello.zone.clone(),
    };
    let initial_nodes = nodes.iter().map(initial_node).collect();
    let catalog = Catalog::initial(initial_nodes, ranges, replicas, backed_up, phase);
    let fresh = BootstrapPlan { cluster: ClusterId::random(), catalog };

    // A node that has a plan already goes first, so that nothing is stored before it is checked.
    nodes.sort_by_key(|(_, hello)| (!hello.has_plan, hello.cluster.is_none(), hello.folder));
    let (first, hello) = &nodes[0];
    let changed = if nodes.iter().all(|(_, hello)| hello.is_member) {
        let cluster = hello.cluster.ok_or_else(|| Error::NotInitialized(first.clone()))?;
        let outsider = nodes.iter().find(|(_, other)| other.cluster != hello.cluster);
        outsider.map_or(Ok(false), |(other, _)| Err(other_cluster(first, cluster, other)))?
    } else {
        install(credentials, &nodes, &fresh).await?
    };
    let client = wait_for_leaders(credentials, &addresses, phase).await?;
    Ok((client, changed))
}

/// Asks each node for its [`Hello`]. It waits while an empty node is about to join the others'
/// cluster, as after its disk was replaced.
async fn describe_nodes(
    credentials: &Credentials,
    nodes: &[String],
) -> Result<Vec<(String, Hello)>, Error> {
    let hello = async |address: &String| {
        let hello = call::<Hello>(credentials, address, &Request::Hello).await?;
        Ok::<_, Error>((address.clone(), hello))
    };
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let nodes = try_join_all(nodes.iter().map(hello)).await?;
        let is_joining = nodes.iter().any(|(_, hello)| hello.is_member)
            && nodes.iter().any(|(_, hello)| hello.cluster.is_none() && hello.has_join);
        if !is_joining || Instant::now() >= deadline {
            return Ok(nodes);
        }
        sleep(PAUSE).await;
    }
}

/// Gives all nodes the first one's plan, or else `fresh`, and starts them.
async fn install(
    credentials: &Credentials,
    nodes: &[(String, Hello)],
    fresh: &BootstrapPlan,
) -> Result<bool, Error> {
    let offer = async |address: &String, plan: &BootstrapPlan| {
        call::<Option<BootstrapPlan>>(credentials, address, &Request::Plan(Box::new(plan.clone())))
            .await
    };
    let (first, hello) = &nodes[0];
    let Some(plan) = offer(first, fresh).await? else {
        let outsider = nodes.iter().find(|(_, other)| !other.is_member).unwrap_or(&nodes[0]);
        return Err(match hello.cluster {
            Some(cluster) => other_cluster(first, cluster, &outsider.0),
            None => Error::NotEmpty(first.clone()),
        });
    };
    let outsider = |other: &String| other_cluster(first, plan.cluster, other);
    let has_joined = |hello: &Hello| hello.cluster == Some(plan.cluster) && !hello.has_plan;
    let initial_nodes: Vec<_> = nodes.iter().filter(|(_, hello)| !has_joined(hello)).collect();
    if let Some((other, _)) =
        initial_nodes.iter().find(|(_, hello)| plan.node(hello.folder).is_none())
    {
        return Err(outsider(other));
    }
    check_phase(plan.catalog.directory.phase, fresh.catalog.directory.phase, first)?;
    check_complete(&plan, nodes)?;
    for (address, _) in &initial_nodes[1..] {
        if offer(address, &plan).await?.is_none_or(|theirs| theirs.cluster != plan.cluster) {
            return Err(outsider(address));
        }
    }
    let start = Request::Start(plan.cluster);
    let starts =
        initial_nodes.iter().map(|(address, _)| call::<bool>(credentials, address, &start));
    Ok(try_join_all(starts).await?.contains(&true))
}

fn other_cluster(member: &str, cluster: ClusterId, other: &str) -> Error {
    Error::OtherCluster { member: member.to_owned(), cluster, other: other.to_owned() }
}

/// `init` must not open a half-restored cluster, nor a restore load into any but its own.
fn check_phase(found: Phase, wanted: Phase, address: &str) -> Result<(), Error> {
    match (found, wanted) {
        _ if found == wanted => Ok(()),
        (Phase::Restoring { .. }, _) => Err(Error::Restoring),
        (_, Phase::Restoring { .. }) => Err(Error::NotEmpty(address.to_owned())),
        _ => Err(Error::Recovering),
    }
}

fn check_options(nodes: &[String], ranges: u32, replicas: u8) -> Result<(), Error> {
    if nodes.is_empty() {
        Err(Error::NoNodes)
    } else if !(1..=MAX_RANGES).contains(&ranges) {
        Err(Error::Ranges(ranges))
    } else if !(1..=nodes.len()).contains(&usize::from(replicas)) {
        Err(Error::Replicas { replicas, nodes: nodes.len() })
    } else {
        Ok(())
    }
}

fn check_distinct(nodes: &[(String, Hello)]) -> Result<(), Error> {
    for (n, (address, hello)) in nodes.iter().enumerate() {
        for (earlier, other) in &nodes[..n] {
            if hello.folder == other.folder {
                return Err(Error::SameNode(earlier.clone(), address.clone()));
            }
            if hello.address == other.address {
                return Err(Error::SameAddress(hello.address.clone()));
            }
        }
    }
    Ok(())
}

/// No node may start while another of the plan may still lack it.
fn check_complete(plan: &BootstrapPlan, nodes: &[(String, Hello)]) -> Result<(), Error> {
    let begun = nodes.iter().any(|(_, hello)| hello.is_member);
    let mut planned = plan.catalog.directory.nodes.iter();
    match planned.find(|node| nodes.iter().all(|(_, hello)| hello.folder != node.folder)) {
        Some(node) if !begun => Err(Error::Unfinished(node.address.clone())),
        _ => Ok(()),
    }
}

/// Calls a node, and retries while it may still be starting.
async fn call<A: DeserializeOwned>(
    credentials: &Credentials,
    address: &str,
    request: &Request,
) -> Result<A, Error> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match call_address(credentials, address, request).await {
            Err(Error::Unreachable { cause, .. })
                if is_transient(&cause) && Instant::now() < deadline =>
            {
                sleep(PAUSE).await
            }
            outcome => return outcome,
        }
    }
}

fn is_transient(error: &CallOnceError) -> bool {
    match error {
        CallOnceError::Connect(ConnectError::Io(error)) => error.kind() != ErrorKind::InvalidInput,
        CallOnceError::Call(CallError::TooNew(_)) => false,
        CallOnceError::Connect(ConnectError::Timeout) | CallOnceError::Call(_) => true,
        CallOnceError::Connect(_) => false,
    }
}

/// Waits until every group has a leader, unless the cluster has grown past `nodes` since it began.
async fn wait_for_leaders(
    credentials: &Credentials,
    nodes: &[String],
    phase: Phase,
) -> Result<AdminClient, Error> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        if let Ok(client) = AdminClient::find(credentials.clone(), nodes).await {
            let (view, _) = client.fetch_view().await;
            let directory = &view.directory;
            check_phase(directory.phase, phase, &nodes[0])?;
            let has_grown = directory.nodes.len() > nodes.len();
            if has_grown || directory.groups().all(|group| view.leader(group.id).is_some()) {
                return Ok(client);
            }
        }
        sleep(PAUSE).await;
    }
    Err(Error::NoLeaders)
}

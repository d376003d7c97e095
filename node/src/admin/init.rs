//! Makes a cluster of empty nodes, in steps that can each be repeated.
//!
//! First every node stores the plan, and only then does any start its replicas. The nodes are
//! offered it in the order of their folders' IDs, and the first one's plan is the plan. So a second
//! run, or two at once, finish the same cluster.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use terse_model::KeyHash;
use terse_wire::{ClusterId, ConnectError, Credentials, Lane, Secret};
use tokio::time::{Instant, sleep};

use super::{
    AskError, Error,
    protocol::{Hello, Request, ask},
};
use crate::plan::{Founder, Plan};

/// Ten years of links need about a thousand.
pub(super) const MAX_RANGES: u32 = 1024;

/// For nodes that were started a moment ago, and again for their first elections.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(50);

pub struct InitOptions {
    pub nodes: Vec<String>,
    pub ranges: u32,
    pub replicas: u8,
    pub admin_key: KeyHash,
}

/// The cluster as it was first planned, perhaps by an earlier run.
#[derive(Debug)]
pub struct Initialized {
    pub cluster: ClusterId,
    /// False if an earlier run had done everything.
    pub changed: bool,
    pub admin_key: KeyHash,
    pub nodes: usize,
    pub ranges: usize,
    pub replicas: u8,
}

pub async fn init(secret: &Secret, options: InitOptions) -> Result<Initialized, Error> {
    check_options(&options)?;
    let credentials = &Credentials::new(secret);
    let hello = async |address: &String| {
        Ok::<_, Error>((
            address.clone(),
            call::<Hello>(credentials, address, &Request::Hello).await?,
        ))
    };
    let mut nodes = try_join_all(options.nodes.iter().map(hello)).await?;
    check_distinct(&nodes)?;
    let founder = |(_, hello): &(String, Hello)| Founder {
        store: hello.store,
        address: hello.address.clone(),
        zone: hello.zone.clone(),
    };
    let founders = nodes.iter().map(founder).collect();
    let fresh = Plan::new(founders, options.ranges, options.replicas, options.admin_key);

    // A node that has a plan already goes first, so that nothing is stored before it is checked.
    nodes.sort_by_key(|(_, hello)| (hello.cluster.is_none(), hello.store));
    let offer = async |address: &String, plan: &Plan| {
        call::<Option<Plan>>(credentials, address, &Request::Plan(Some(Box::new(plan.clone()))))
            .await
    };
    let first = &nodes[0].0;
    let plan = offer(first, &fresh).await?.ok_or_else(|| Error::NotInitialized(first.clone()))?;
    let stranger = |other: &String| Error::OtherCluster {
        member: first.clone(),
        cluster: plan.cluster,
        other: other.clone(),
    };
    if let Some((other, _)) =
        nodes.iter().find(|(_, hello)| !plan.stores.contains_key(&hello.store))
    {
        return Err(stranger(other));
    }
    check_complete(&plan, &nodes)?;
    for (address, _) in &nodes[1..] {
        if offer(address, &plan).await?.is_none_or(|theirs| theirs.cluster != plan.cluster) {
            return Err(stranger(address));
        }
    }

    let start = Request::Start(plan.cluster);
    let starts = nodes.iter().map(|(address, _)| call::<bool>(credentials, address, &start));
    let changed = try_join_all(starts).await?.contains(&true);
    wait_for_leaders(secret, &options.nodes).await?;
    let directory = &plan.catalog.directory;
    Ok(Initialized {
        cluster: plan.cluster,
        changed,
        admin_key: plan.catalog.keys[0].hash,
        nodes: directory.nodes.len(),
        ranges: directory.ranges.ranges().len(),
        replicas: directory.replicas,
    })
}

fn check_options(InitOptions { nodes, ranges, replicas, .. }: &InitOptions) -> Result<(), Error> {
    if nodes.is_empty() {
        Err(Error::NoNodes)
    } else if !(1..=MAX_RANGES).contains(ranges) {
        Err(Error::Ranges(*ranges))
    } else if !(1..=nodes.len()).contains(&usize::from(*replicas)) {
        Err(Error::Replicas { replicas: *replicas, nodes: nodes.len() })
    } else {
        Ok(())
    }
}

fn check_distinct(nodes: &[(String, Hello)]) -> Result<(), Error> {
    for (n, (address, hello)) in nodes.iter().enumerate() {
        for (earlier, other) in &nodes[..n] {
            if hello.store == other.store {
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
fn check_complete(plan: &Plan, nodes: &[(String, Hello)]) -> Result<(), Error> {
    let begun = nodes.iter().any(|(_, hello)| hello.node.is_some());
    let mut unnamed = plan
        .stores
        .iter()
        .filter(|(store, _)| nodes.iter().all(|(_, hello)| hello.store != **store));
    match unnamed.next().and_then(|(_, id)| plan.catalog.directory.node(*id)) {
        Some(node) if !begun => Err(Error::Unfinished(node.address.clone())),
        _ => Ok(()),
    }
}

/// Tries again while the node may still be starting.
async fn call<A: DeserializeOwned>(
    credentials: &Credentials,
    address: &str,
    request: &Request,
) -> Result<A, Error> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let cause = match ask(credentials, address, None, Lane::Admin, request).await {
            Ok(answer) => return Ok(answer),
            Err(cause) => cause,
        };
        let may_pass = match &cause {
            AskError::Connect(ConnectError::Io(error)) => {
                error.kind() != std::io::ErrorKind::InvalidInput
            }
            AskError::Connect(ConnectError::Timeout) | AskError::Call(_) => true,
            AskError::Connect(_) => false,
        };
        if !may_pass || Instant::now() >= deadline {
            return Err(Error::Unreachable { address: address.to_owned(), cause });
        }
        sleep(PAUSE).await;
    }
}

async fn wait_for_leaders(secret: &Secret, nodes: &[String]) -> Result<(), Error> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Ok(status) = super::status(secret, nodes).await
            && status.meta.leader.is_some()
            && status.ranges.iter().all(|range| range.leader.is_some())
        {
            return Ok(());
        }
        sleep(PAUSE).await;
    }
    Err(Error::NoLeaders)
}

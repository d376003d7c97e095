//! Discovers the cluster through the `--join` addresses, and new ranges without the meta group.

use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use rand::seq::IndexedRandom;
use terse_model::{Position, registry::Revision};
use terse_protocol::{
    Catalog, GroupRecord,
    message::{Request, RpcError},
};
use terse_runtime::{RepeatFilter, task};
use terse_wire::{
    CallOnceError, Channel, ClusterId, ConnectError, Credentials, ExpectedPeer, call_once, connect,
};
use tokio::time::sleep;

use super::{Cluster, Group, NodeConnections};
use crate::clock;

const TIMEOUT: Duration = Duration::from_secs(3);
const JOIN_RETRY_PAUSE: Duration = Duration::from_millis(100);
const REDISCOVERY_PAUSE: Duration = Duration::from_secs(1);

/// How many known nodes are asked besides the `--join` addresses, which may all have left.
const OTHER_NODES: usize = 3;

/// This is short, because visits to the child of a split wait until it is found.
const LOCATE_TIMEOUT: Duration = Duration::from_millis(300);
const LOCATE_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
enum DiscoveryError {
    #[error(transparent)]
    Ask(#[from] CallOnceError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("it is stopping, or a backup is still being restored")]
    Closed,
    #[error("no node has sent its keys and domains")]
    NoRegistry,
}

/// Asks one node for its catalog, which may be out of date.
async fn ask(
    credentials: &Credentials,
    address: &str,
    cluster: Option<ClusterId>,
) -> Result<(ClusterId, Catalog), DiscoveryError> {
    let cluster = match cluster {
        Some(known) => known,
        None => {
            let (_, id) = connect(credentials, address, ExpectedPeer::Any, Channel::Admin).await?;
            id.ok_or(ConnectError::NoCluster)?
        }
    };
    let (peer, request) = (ExpectedPeer::Cluster(cluster), &Request::Catalog);
    let catalog: Option<Catalog> =
        call_once(credentials, address, peer, Channel::Service, request, TIMEOUT).await?;
    Ok((cluster, catalog.ok_or(DiscoveryError::Closed)?))
}

/// Gives `catalog` the registry that it lacks, from the first node that has one. Without it, a visit
/// to another domain would be taken for one to the default domain.
async fn complete(
    credentials: &Credentials,
    join: &[String],
    cluster: ClusterId,
    catalog: &mut Catalog,
) -> bool {
    let known =
        Vec::from_iter(catalog.directory.meta.nodes().map(|id| catalog.directory.address(id)));
    let mut addresses = join.iter().chain(&known);
    let registry = &mut catalog.backed_up.registry;
    while registry.revision() == Revision::ABSENT {
        let Some(address) = addresses.next() else { return false };
        let ask = |digests| async move {
            let (peer, request) =
                (ExpectedPeer::Cluster(cluster), Request::Registry((digests, None)));
            let part: Result<Result<_, RpcError>, _> =
                call_once(credentials, address, peer, Channel::Service, &request, TIMEOUT).await;
            part.ok().and_then(Result::ok).ok_or(())
        };
        if let Ok(fetched) = registry.fetch(ask).await {
            *registry = fetched.into();
        }
    }
    true
}

/// Retries until a node of the `known` cluster answers, or of any cluster if none is known. The
/// router stays with the first cluster that it finds.
pub(crate) async fn find(
    credentials: &Credentials,
    join: &[String],
    known: Option<ClusterId>,
) -> (ClusterId, Catalog) {
    let mut last_error = RepeatFilter::default();
    loop {
        let attempts = join.iter().map(|address| {
            Box::pin(async move {
                let found = ask(credentials, address, known).await;
                found.map(|found| (address, found)).map_err(|error| (address, error))
            })
        });
        let (address, error) = match select_ok(attempts).await {
            Ok(((address, (id, mut catalog)), _)) => {
                let addresses = [std::slice::from_ref(address), join].concat();
                if complete(credentials, &addresses, id, &mut catalog).await {
                    return (id, catalog);
                }
                (address, DiscoveryError::NoRegistry)
            }
            Err(failure) => failure,
        };
        if last_error.is_new(&error) {
            tracing::warn!("waiting for the cluster: {address}: {error}");
        }
        sleep(JOIN_RETRY_PAUSE).await;
    }
}

/// Asks nodes for the directory while the meta group is unreachable, in case its replicas moved.
pub(crate) async fn run_discovery(cluster: &Cluster, join: &[String]) {
    loop {
        task::idle(sleep(REDISCOVERY_PAUSE)).await;
        if !cluster.meta.is_leased(clock::now()) {
            let known = cluster.nodes.all();
            let others = known.choose_multiple(&mut rand::rng(), OTHER_NODES);
            let others: Vec<_> = others.map(|node| node.address.borrow().clone()).collect();
            let addresses = join.iter().chain(&others);
            let asks =
                addresses.map(|address| ask(&cluster.credentials, address, Some(cluster.id)));
            for (_, catalog) in join_all(asks).await.into_iter().flatten() {
                cluster.merge(&catalog.directory);
            }
        }
    }
}

/// Finds the child of a split from its parent's nodes, which know of it before the directory does.
pub(crate) async fn run_split_discovery(nodes: &NodeConnections) {
    let ranges = &nodes.cluster.ranges;
    loop {
        let gaps = ranges.gaps();
        if gaps.is_empty() {
            task::idle(ranges.may_have_gap.notified()).await;
            continue;
        }
        join_all(gaps.iter().map(|(parent, position)| locate(nodes, parent, *position))).await;
        sleep(LOCATE_PAUSE).await;
    }
}

async fn locate(nodes: &NodeConnections, parent: &Group, position: Position) {
    for node in parent.replicas_from_leader() {
        if let Some(range) =
            nodes.ask_any::<GroupRecord>([node], &Request::Locate(position), LOCATE_TIMEOUT).await
            && range.id != parent.id
        {
            return nodes.cluster.apply_group_record(&range);
        }
    }
}

//! Calls to a cluster from outside its Raft groups. Most have a connection of their own.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use serde::de::DeserializeOwned;
use terse_model::NodeId;
use terse_placement::ClusterView;
use terse_protocol::{
    Catalog, Directory, Epoch, GroupRecord,
    admin::Call,
    edit::{Edit, EditError},
    message::RpcError,
    report::NodeReport,
};
use terse_wire::{
    CallOnceError, Channel, ClusterId, Credentials, ExpectedPeer, call_once, connect,
};
use tokio::time::{Instant, sleep};

use crate::{
    Error,
    connections::Connections,
    request::{Hello, Request},
};

/// The timeout of one call. A dead or unreachable node is noticed far sooner.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// The timeout of a compaction, which is enough to rewrite the largest disk.
const COMPACTION_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

/// How long to wait for a group to have a leader that answers: several elections.
pub(crate) const LEADER_TIMEOUT: Duration = Duration::from_secs(15);

const PAUSE: Duration = Duration::from_millis(100);

/// A refresh also asks this many random nodes, since the seeds and the meta group may all be gone.
const OTHER_NODES: usize = 3;

/// How many times the nodes are polled while their reports show that the directory has changed.
const MAX_VIEW_ATTEMPTS: usize = 3;

/// The call for a node's own report, which needs no quorum.
pub(crate) const REPORT: Call = Call::Report { from_safe_leader: false };

/// A client of one cluster's admin channel, which keeps the newest catalog that it has seen.
pub struct AdminClient {
    pub credentials: Credentials,
    pub cluster: ClusterId,
    seeds: Vec<String>,
    catalog: Mutex<Arc<Catalog>>,
    /// These serve reads of the history and the registry, which come by the hundred.
    connections: Connections,
}

/// The reason why each node that sent no report did not.
pub(crate) type NodeErrors = BTreeMap<NodeId, String>;

/// The reply to [`Request::Catalog`]. It is `None` if the node runs no replicas.
type CatalogReply = Option<(ClusterId, Catalog)>;

/// Calls the node at `address`, whichever cluster it belongs to.
pub(crate) async fn call_address<A: DeserializeOwned>(
    credentials: &Credentials,
    address: &str,
    request: &Request,
) -> Result<A, Error> {
    call_once(credentials, address, ExpectedPeer::Any, Channel::Admin, request, CALL_TIMEOUT)
        .await
        .map_err(|cause| Error::Unreachable { address: address.to_owned(), cause })
}

/// Returns a node's cluster and catalog, or the reason why it has none.
async fn ask_seed(credentials: &Credentials, address: &str) -> Result<(ClusterId, Catalog), Error> {
    let reply: CatalogReply = call_address(credentials, address, &Request::Catalog).await?;
    if let Some(found) = reply {
        return Ok(found);
    }
    match call_address(credentials, address, &Request::Hello).await? {
        Hello { is_member: true, .. } => Err(Error::Starting(address.to_owned())),
        _ => Err(Error::NotInitialized(address.to_owned())),
    }
}

impl AdminClient {
    pub fn new(
        credentials: Credentials,
        cluster: ClusterId,
        seeds: &[String],
        catalog: Catalog,
    ) -> Self {
        let (seeds, catalog) = (seeds.to_vec(), Arc::new(catalog).into());
        Self { credentials, cluster, seeds, catalog, connections: Connections::default() }
    }

    /// Connects to the cluster of the first of `seeds` that belongs to one.
    pub async fn find(credentials: Credentials, seeds: &[String]) -> Result<Self, Error> {
        let answers = join_all(seeds.iter().map(|seed| ask_seed(&credentials, seed))).await;
        let merged = answers.into_iter().reduce(|first, next| match (first, next) {
            (Ok((cluster, mut catalog)), Ok((same, other))) if cluster == same => {
                catalog.merge(other);
                Ok((cluster, catalog))
            }
            (Err(_), next @ (Ok(_) | Err(Error::Starting(_)))) => next,
            (first, _) => first,
        });
        let (cluster, catalog) = merged.unwrap_or(Err(Error::NoNodes))?;
        Ok(Self::new(credentials, cluster, seeds, catalog))
    }

    /// Returns the newest catalog that this client has seen. It lacks a separate registry until
    /// that is fetched, as by [`Self::read_whole_catalog`].
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    pub(crate) fn merge(&self, newer: Catalog) {
        Arc::make_mut(&mut self.catalog.lock()).merge(newer);
    }

    pub(crate) fn set_registry(&self, registry: terse_model::Registry) {
        // An inline registry is ordered by its catalog's epoch, and comes with that.
        if registry.is_separate() {
            Arc::make_mut(&mut self.catalog.lock()).backed_up.registry = registry.into();
        }
    }

    pub fn address(&self, node: NodeId) -> String {
        self.catalog().directory.address(node)
    }

    /// Merges in the catalogs of the seeds, the meta group's nodes and a few others.
    pub async fn refresh(&self) {
        let directory = &self.catalog().directory;
        let others = directory.nodes.choose_multiple(&mut rand::rng(), OTHER_NODES);
        let nodes: Vec<_> = directory.meta.nodes().chain(others.map(|node| node.id)).collect();
        let addresses = nodes.into_iter().map(|node| self.address(node));
        self.refresh_from(addresses.chain(self.seeds.clone()).collect()).await;
    }

    pub async fn refresh_from(&self, addresses: BTreeSet<String>) {
        let (peer, request) = (ExpectedPeer::Cluster(self.cluster), &Request::Catalog);
        let ask = |address| {
            call_once(&self.credentials, address, peer, Channel::Admin, request, CALL_TIMEOUT)
        };
        let answers: Vec<Result<CatalogReply, _>> =
            join_all(addresses.iter().map(|address| ask(address))).await;
        answers.into_iter().flatten().flatten().for_each(|(_, catalog)| self.merge(catalog));
    }

    pub async fn call<A: DeserializeOwned>(
        &self,
        node: NodeId,
        call: Call,
    ) -> Result<Result<A, RpcError>, CallOnceError> {
        let timeout = if matches!(call, Call::Compact) { COMPACTION_TIMEOUT } else { CALL_TIMEOUT };
        let (address, request) = (self.address(node), Request::Call(call));
        let target = ExpectedPeer::Node(self.cluster, node.0);
        if !matches!(request, Request::Call(Call::History(_) | Call::Registry(_))) {
            return call_once(
                &self.credentials,
                &address,
                target,
                Channel::Admin,
                &request,
                timeout,
            )
            .await;
        }
        let open =
            async { Ok(connect(&self.credentials, &address, target, Channel::Admin).await?.0) };
        Ok(self.connections.get(node, open).await?.call(&request, timeout).await?)
    }

    /// As [`Self::call`], for a caller that cannot go on without this node.
    pub async fn call_node<A: DeserializeOwned>(
        &self,
        node: NodeId,
        call: Call,
    ) -> Result<A, Error> {
        let address = self.address(node);
        match self.call(node, call).await {
            Ok(answer) => answer.map_err(|error| Error::Declined { address, error }),
            Err(cause) => Err(Error::Unreachable { address, cause }),
        }
    }

    /// Tries each replica of a group once, the leader first if one names it.
    pub async fn call_leader<A: DeserializeOwned>(
        &self,
        group: &GroupRecord,
        call: &Call,
    ) -> Result<A, Error> {
        let (mut untried, mut tried) = (Vec::from_iter(group.nodes()), Vec::new());
        untried.reverse();
        while let Some(node) = untried.pop() {
            if tried.contains(&node) {
                continue;
            }
            tried.push(node);
            match self.call(node, call.clone()).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(RpcError::NotLeader { leader })) => untried.extend(leader),
                Ok(Err(error @ RpcError::GroupDiskFull)) => {
                    return Err(Error::Declined { address: self.address(node), error });
                }
                _ => {}
            }
        }
        Err(Error::NoLeader(group.id))
    }

    /// Repeats `attempt`, with a fresh catalog each time, while it finds no leader.
    pub async fn retry<A, F: Future<Output = Result<A, Error>>>(
        &self,
        timeout: Duration,
        attempt: impl Fn(Arc<Catalog>) -> F,
    ) -> Result<A, Error> {
        let deadline = Instant::now() + timeout;
        loop {
            match attempt(self.catalog()).await {
                Err(Error::NoLeader(_)) if Instant::now() < deadline => {}
                done => return done,
            }
            sleep(PAUSE).await;
            self.refresh().await;
        }
    }

    /// Calls the meta group's leader, and retries until `timeout` while there is none.
    pub(crate) async fn call_meta<A: DeserializeOwned>(
        &self,
        timeout: Duration,
        call: &Call,
    ) -> Result<A, Error> {
        self.retry(timeout, |catalog| async move {
            self.call_leader(&catalog.directory.meta, call).await
        })
        .await
    }

    /// Commits edits, which must be safe to repeat. Afterwards [`Self::catalog`] is up to date.
    pub async fn edit(&self, edits: Vec<Edit>) -> Result<(), Error> {
        self.edit_within(LEADER_TIMEOUT, None, edits).await
    }

    pub async fn edit_within(
        &self,
        timeout: Duration,
        expected: Option<Epoch>,
        edits: Vec<Edit>,
    ) -> Result<(), Error> {
        let call = Call::Edit { expected, edits };
        self.merge(self.call_meta::<Result<Catalog, EditError>>(timeout, &call).await??);
        Ok(())
    }

    /// Collects each node's own report. It needs no quorum.
    pub async fn fetch_view(&self) -> (ClusterView, NodeErrors) {
        let mut attempts = 0;
        loop {
            let directory = self.catalog().directory.clone();
            let (reports, errors) = self.reports(&directory).await;
            let newest = reports.iter().max_by_key(|report| report.epoch);
            attempts += 1;
            if let Some(newer) = newest.filter(|report| report.epoch > directory.epoch)
                && attempts < MAX_VIEW_ATTEMPTS
            {
                self.refresh_from([self.address(newer.node)].into()).await;
                continue;
            }
            return (ClusterView::new(directory, reports), errors);
        }
    }

    async fn reports(&self, directory: &Directory) -> (Vec<NodeReport>, NodeErrors) {
        let ask = async |node| match self.call::<NodeReport>(node, REPORT).await {
            Ok(Ok(report)) if report.node == node => Ok(report),
            Ok(Ok(report)) => Err((node, format!("node {} answers there", report.node))),
            Ok(Err(_)) => Err((node, "its replicas have not started".to_owned())),
            Err(cause) => Err((node, cause.to_string())),
        };
        let answers = join_all(directory.nodes.iter().map(|node| ask(node.id))).await;
        let errors = answers.iter().filter_map(|answer| answer.as_ref().err().cloned()).collect();
        (answers.into_iter().flatten().collect(), errors)
    }
}

#[cfg(test)]
mod tests {
    use terse_protocol::FolderId;
    use terse_wire::{Incoming, Secret, codec};
    use tokio::net::TcpListener;

    use super::*;

    /// Answers as a node does that runs no replicas.
    async fn serve(credentials: &Credentials, listener: TcpListener, is_member: bool) {
        let hello = Hello {
            folder: FolderId([1; 16]),
            address: String::new(),
            zone: String::new(),
            cluster: is_member.then_some(ClusterId([2; 16])),
            has_plan: false,
            is_member,
            has_join: false,
        };
        let handle = |incoming| {
            let Incoming::Call(body, responder) = incoming else { return };
            match codec::decode(&body).unwrap() {
                Request::Hello => responder.reply(&hello),
                _ => responder.reply(&None::<()>),
            }
        };
        while let Ok((socket, _)) = listener.accept().await {
            let (driver, _) = terse_wire::accept(credentials, socket, hello.cluster).await.unwrap();
            driver.run(handle).await;
        }
    }

    #[tokio::test]
    async fn a_node_that_is_starting_is_not_taken_for_an_empty_one() {
        let credentials = Credentials::new(&Secret::random());
        for (is_member, advice) in [(true, "try again"), (false, "run `terse init`")] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let seeds = [listener.local_addr().unwrap().to_string()];
            let error = tokio::select! {
                found = AdminClient::find(credentials.clone(), &seeds) => found.err().unwrap(),
                () = serve(&credentials, listener, is_member) => panic!("the listener failed"),
            };
            assert!(error.to_string().contains(advice), "{error}");
        }
    }
}

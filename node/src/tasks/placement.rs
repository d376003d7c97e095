//! Drives [`terse_placement`] on the meta group's leader. Each round polls all nodes, sends each
//! step under way its next operation, and records finished and new steps in the directory.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use terse_admin::request::Request;
use terse_model::{GroupId, NodeId};
use terse_placement::{ClusterView, NextAction, StallDetector, decide, next_action};
use terse_protocol::{
    Catalog, Directory, Phase, Step, admin::Call, edit::Edit, message::RpcError, report::NodeReport,
};
use terse_runtime::{LogLimiter, task::idle};
use terse_wire::{Channel, ExpectedPeer, Peer, TICK, next_tick};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{replica::meta::Meta, store::Store};

/// The pause between rounds while steps are under way, and while there is nothing to do.
const BUSY_PAUSE: Duration = Duration::from_millis(100);
const IDLE_PAUSE: Duration = Duration::from_secs(1);

/// The timeout of a call: a little longer than a node waits for a change of membership.
const TIMEOUT: Duration = Duration::from_secs(2);

/// A move waits this long for a silent node: enough for a restart.
const MOVE_TIMEOUT: Duration = Duration::from_secs(15);

/// How old a node's copy of the catalog's ID counters may get. A recovery may have to start from
/// such a copy.
const REFRESH_EVERY: Duration = Duration::from_secs(60);

/// A failure is retried in every round, and most pass by themselves, so few are logged.
static FAILURE_LINES: LogLimiter = LogLimiter::new(10, Duration::from_secs(60));

/// The state of placement during one leadership of the meta group.
struct PlacementDriver<'a> {
    store: &'a Store,
    meta: Arc<Meta>,
    nodes: BTreeMap<NodeId, PolledNode>,
    refreshed: Instant,
    stalls: StallDetector,
}

struct PolledNode {
    address: watch::Sender<String>,
    peer: Peer,
    /// A new leader starts this afresh, so each live node gets the whole of `--dead-after`.
    last_heard: Instant,
}

pub(crate) async fn run_placement(store: &Store) {
    loop {
        if let Some(meta) = store.meta().ok().filter(|meta| meta.replica.leading().is_ok()) {
            let ((nodes, stalls), refreshed) = (Default::default(), Instant::now());
            let mut driver = PlacementDriver { store, meta, nodes, refreshed, stalls };
            while driver.meta.replica.leading().is_ok() && store.meta().is_ok() {
                let is_idle = driver.round().await.inspect_err(|error| {
                    if FAILURE_LINES.allow() {
                        tracing::info!("a round of placement failed, and is retried: {error}");
                    }
                });
                match is_idle {
                    Ok(true) => driver.wait_for_change().await,
                    _ => idle(sleep(BUSY_PAUSE)).await,
                }
            }
            store.unreachable.lock().clear();
            store.avoided.lock().clear();
        }
        idle(next_tick(TICK)).await;
    }
}

impl PlacementDriver<'_> {
    /// Runs one round, and returns whether there was nothing to do.
    async fn round(&mut self) -> Result<bool, RpcError> {
        // Go on if this fails, as on full disks, so that dead nodes are still detected.
        self.store.id_counters.ensure_safe(self.store, &self.meta).await.ok();
        let catalog = self.meta.catalog()?;
        let view = self.poll_nodes(&catalog.directory).await;
        let epoch = catalog.directory.epoch;
        if view.reports.values().any(|report| report.epoch.era > epoch.era) {
            // The cluster was recovered without this group, as the catalog sync will now find.
            self.store.local_catalog.set_polled(false);
            return Ok(true);
        }
        // A node whose catalog is ahead of the meta group's shows that the group was rolled back,
        // so the group adopts that catalog. Its own is read again, since it may have changed during
        // the poll.
        let latest = self.meta.catalog()?;
        let is_ahead = |report: &NodeReport| {
            report.epoch > latest.directory.epoch
                || report.details.registry > latest.backed_up.registry.revision()
        };
        if view.reports.values().any(is_ahead) {
            self.store.id_counters.adopt_later_copy(self.store, &self.meta).await?;
        }
        self.send_catalog(&catalog, &view).await;
        if catalog.directory.phase != Phase::Serving {
            return Ok(true);
        }
        if !catalog.directory.steps.is_empty() {
            // A read barrier and an unchanged epoch prove that the steps were still current when
            // the reports were made.
            self.meta.replica.barrier().await?;
            if self.meta.catalog()?.directory.epoch != epoch {
                return Ok(false);
            }
        }
        let advances = catalog.directory.steps.iter().map(|(g, s)| self.advance(&view, *g, *s));
        let mut edits: Vec<_> = join_all(advances).await.into_iter().flatten().collect();
        edits.extend(decide(&view));
        if edits.is_empty() {
            return Ok(catalog.directory.steps.is_empty());
        }
        if self.meta.edit(Some(epoch), edits.clone()).await?.is_ok() {
            edits.iter().for_each(|edit| log(&view, edit));
        }
        Ok(false)
    }

    /// Sleeps for `IDLE_PAUSE`, or until the directory or the registry changes.
    async fn wait_for_change(&self) {
        let revisions = |it: Arc<Catalog>| (it.directory.epoch, it.backed_up.registry.revision());
        let state = || self.meta.catalog().map(revisions);
        let (before, end) = (state(), Instant::now() + IDLE_PAUSE);
        while Instant::now() < end && state() == before {
            idle(sleep(BUSY_PAUSE)).await;
        }
    }

    async fn call<A: DeserializeOwned>(&self, node: NodeId, call: Call) -> Result<A, String> {
        let peer = &self.nodes.get(&node).ok_or("the node has left the cluster")?.peer;
        let reply = peer.call::<Result<A, RpcError>>(&Request::Call(call), TIMEOUT).await;
        reply.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    async fn poll_nodes(&mut self, directory: &Directory) -> ClusterView {
        self.dial(directory);
        let from_safe_leader = self.store.id_counters.is_safe();
        let poll = async |node: &NodeId| {
            let report = self.call::<NodeReport>(*node, Call::Report { from_safe_leader }).await;
            report.ok().filter(|report| report.node == *node)
        };
        let reports = join_all(self.nodes.keys().map(poll)).await;
        let mut view = ClusterView::new(directory.clone(), reports.into_iter().flatten());
        let (now, dead_after) = (Instant::now(), view.dead_after());
        for (id, node) in &mut self.nodes {
            if view.is_up(*id) {
                node.last_heard = now;
            }
            view.past_dead_after.extend((now - node.last_heard >= dead_after).then_some(*id));
            view.past_move_timeout.extend((now - node.last_heard >= MOVE_TIMEOUT).then_some(*id));
        }
        let unreachable = self.nodes.keys().copied().filter(|node| !view.is_up(*node));
        *self.store.unreachable.lock() = unreachable.collect();
        self.stalls.review(&mut view, now.into_std());
        self.store.avoided.lock().clone_from(&view.avoided);
        view
    }

    fn dial(&mut self, directory: &Directory) {
        // A node's new address may not have reached the meta group yet.
        let mut directory = directory.clone();
        let local = self.store.local_catalog.get();
        local.directory.nodes.iter().for_each(|node| _ = directory.update_node(node));
        self.nodes.retain(|id, _| directory.node(*id).is_some());
        for node in directory.nodes {
            let polled = self.nodes.entry(node.id).or_insert_with(|| {
                let (address, dialled) = watch::channel(node.address.clone());
                let credentials = self.store.settings.credentials.clone();
                let expected = ExpectedPeer::Node(self.store.cluster, node.id.0);
                let peer = Peer::new(credentials, dialled, expected, Channel::Admin, |_, _| ());
                PolledNode { address, peer, last_heard: Instant::now() }
            });
            polled.address.send_replace(node.address);
        }
    }

    /// Sends the catalog to the nodes whose copy is out of date.
    async fn send_catalog(&mut self, catalog: &Catalog, view: &ClusterView) {
        let refresh = self.refreshed.elapsed() >= REFRESH_EVERY;
        if refresh {
            self.refreshed = Instant::now();
        }
        let behind = view.reports.values().filter(|r| refresh || r.epoch < catalog.directory.epoch);
        let learn = |report: &NodeReport| {
            self.call::<()>(report.node, Call::UpdateCatalog(catalog.clone().into()))
        };
        join_all(behind.map(learn)).await;

        // No node may take a half-restored registry for the whole.
        let registry = &catalog.backed_up.registry;
        if registry.is_separate() && !matches!(catalog.directory.phase, Phase::Restoring { .. }) {
            let behind =
                view.reports.values().filter(|it| it.details.registry < registry.revision());
            let fetch =
                |it: &NodeReport| self.call::<()>(it.node, Call::FetchRegistry(self.store.id));
            join_all(behind.map(fetch)).await;
        }
    }

    /// Sends a step its next operation. Returns the edit that ends the step, once it is over.
    async fn advance(&self, view: &ClusterView, group: GroupId, step: Step) -> Option<Edit> {
        let (op, completed) = match next_action(view, view.directory.group(group)?, step) {
            NextAction::Wait => return None,
            NextAction::RecordSplit => return Some(Edit::Finish { group, completed: true }),
            NextAction::Send(op) => (op, None),
            NextAction::SendLast { op, completed } => (op, Some(completed)),
        };
        let call = Call::GroupOp { era: view.directory.epoch.era, group, op: op.clone() };
        let node = view.leader(group)?.replica_id.node;
        if let Err(error) = self.call::<()>(node, call).await {
            if FAILURE_LINES.allow() {
                tracing::info!(%group, %node, ?op, "a step's operation is retried: {error}");
            }
            return None;
        }
        completed.map(|completed| Edit::Finish { group, completed })
    }
}

fn log(before: &ClusterView, edit: &Edit) {
    match *edit {
        Edit::Move { group, from, to } => {
            tracing::info!(%group, from = from.map(|n| n.0), to = to.map(|n| n.0), "a move begins");
        }
        Edit::Finish { group, completed } => match before.directory.steps.get(&group) {
            Some(Step::Split { child }) => {
                metrics::counter!("terse_splits_total").increment(1);
                tracing::info!(%group, %child, "the range has split");
            }
            _ => {
                let outcome = if completed { "done" } else { "abandoned" };
                metrics::counter!("terse_moves_total", "outcome" => outcome).increment(1);
                tracing::info!(%group, "a move is {outcome}");
            }
        },
        Edit::Abandon(group) if before.stalled.contains(&group) => {
            metrics::counter!("terse_moves_stalled_total").increment(1);
            tracing::warn!(%group, "a move has made no progress, and is abandoned");
        }
        Edit::SetDead { node, dead: true } => {
            tracing::warn!(%node, "the node counts as dead, so its replicas are rebuilt");
        }
        Edit::SetDead { node, dead: false } => tracing::info!(%node, "the dead node is back"),
        Edit::RemoveNode(node) => tracing::info!(%node, "the node has left the cluster"),
        _ => {}
    }
}

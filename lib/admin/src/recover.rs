//! Recovery: rebuilds the groups that have lost their majority, from their survivors.
//!
//! Raft cannot change a group's members without a majority. Like etcd's `--force-new-cluster` and
//! TiKV's unsafe recovery, this module overrides it: one survivor is declared to be the whole
//! group. Writes that only the lost replicas had are lost. The lost nodes might also return, so
//! each recovery begins a new *era* of the directory, which fences off everything from before.
//!
//! 1. The directory enters the new era, in which nothing is moved or deleted. If the meta group is
//!    lost, one node creates it anew from the newest copy of the catalog, with the counters moved
//!    ahead and with every key revocation that is in a survivor's log.
//! 2. For each lost range, the survivor with the most complete log becomes a group of its own.
//! 3. Every other group commits a non-joint membership, which ends any step that was under way.
//! 4. The directory is rebuilt from what the groups then report. Placement restores their replicas.
//!
//! An interrupted run is simply repeated.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::try_join_all;
use serde::Serialize;
use terse_model::{Format, GroupId, Interval, KeyHash, NodeId, Position};
use terse_placement::ClusterView;
use terse_protocol::{
    GroupRecord, Phase, RangeMap,
    admin::{Call, GroupOp},
    edit::{self, Edit, EditError},
    report::{Members, ReplicaReport},
};
use tokio::time::{Instant, sleep};

use crate::{AdminClient, Error, client::LEADER_TIMEOUT, wall_clock};

const PAUSE: Duration = Duration::from_millis(200);

/// An assessment of what a recovery would do, and so of what it may cost.
#[derive(Debug, Serialize)]
pub struct Loss {
    /// The addresses of the nodes that do not answer. They are given up.
    pub nodes: Vec<String>,
    /// Whether the meta group has lost its majority.
    pub meta: bool,
    pub ranges: Vec<LostRange>,
    /// Whether an earlier recovery was interrupted.
    pub unfinished: bool,
    #[serde(skip)]
    unreachable: Vec<NodeId>,
}

/// A range that has lost its majority.
#[derive(Debug, Serialize)]
pub struct LostRange {
    pub id: u64,
    pub start: String,
    pub end: String,
    /// The address of the best surviving replica. Without one, the range stays out of service.
    pub survivor: Option<String>,
    /// The number of links on the survivor.
    pub links: u64,
}

impl Loss {
    /// Whether a recovery would achieve anything.
    pub fn is_recoverable(&self) -> bool {
        self.meta || self.unfinished || self.ranges.iter().any(|range| range.survivor.is_some())
    }
}

/// Returns, for each group with any reachable state, its leader or else its most complete replica.
fn best_replicas(view: &ClusterView) -> BTreeMap<GroupId, &ReplicaReport> {
    let all = view.reports.values().flat_map(|report| &report.replicas);
    let mut all: Vec<_> = all.filter(|replica| replica.interval.is_some()).collect();
    all.sort_by_key(|replica| replica.authority());
    all.into_iter().map(|replica| (replica.group, replica)).collect()
}

fn is_lost(view: &ClusterView, best: &ReplicaReport) -> bool {
    // An interrupted `ForceNewRange` leaves a replica under an ID that its group does not know.
    let replica_id = best.replica_id;
    let is_torn =
        best.members.all_voters().iter().any(|s| s.node == replica_id.node && *s != replica_id);
    !best.leads && (is_torn || !view.can_elect(&best.members))
}

/// Whether a group's nodes are in reach, but too few of them have a replica. A node that skipped a
/// split by a snapshot makes none for the child while the directory is in doubt.
fn lacks_replicas(view: &ClusterView, best: &ReplicaReport) -> bool {
    let all = || view.reports.values().flat_map(|report| &report.replicas);
    let exists = |replica_id| {
        all().any(|replica| (replica.group, replica.replica_id) == (best.group, replica_id))
    };
    !best.leads && !best.members.has_majority(exists)
}

fn is_meta_lost(view: &ClusterView) -> bool {
    best_replicas(view).get(&GroupId::META).is_none_or(|meta| is_lost(view, meta))
}

fn unreachable(view: &ClusterView) -> Vec<NodeId> {
    view.directory.nodes.iter().map(|node| node.id).filter(|id| !view.is_up(*id)).collect()
}

/// Returns the ranges with any reachable state, in order, each cut off where the next begins. A
/// survivor may have missed a split whose child survives elsewhere.
fn surviving(view: &ClusterView) -> Vec<(Interval, &ReplicaReport)> {
    let directory = &view.directory;
    let ranges = best_replicas(view).into_values().filter(|replica| replica.group != GroupId::META);
    let mut ranges: Vec<_> = ranges.filter_map(|range| Some((range.interval?, range))).collect();
    // Only an earlier recovery can have left two ranges that begin at one position.
    ranges.sort_by_key(|(held, range)| (held.first, directory.group(range.group).is_none()));
    ranges.dedup_by_key(|(held, _)| held.first);
    for next in 1..ranges.len() {
        let end = Position(ranges[next].0.first.0 - 1);
        ranges[next - 1].0.last = ranges[next - 1].0.last.min(end);
    }
    assert!(ranges.is_sorted_by(|(a, _), (b, _)| a.last < b.first), "surviving ranges overlap");
    ranges
}

/// Returns the ranges that fill the gaps between the surviving ones, with their former replicas.
fn vanished(view: &ClusterView) -> Vec<GroupRecord> {
    let (directory, surviving) = (&view.directory, surviving(view));
    let (mut vanished, mut next) = (Vec::new(), Some(0));
    let mut next_id = directory.next_ids.group;
    while let Some(first) = next.map(Position) {
        let ahead = surviving.iter().map(|(held, _)| *held).find(|held| held.last >= first);
        let last = match ahead {
            Some(held) if held.first == first => held.last,
            _ => {
                let listed = directory.ranges.locate(first);
                let last = ahead.map_or(u64::MAX, |held| held.first.0 - 1);
                let interval = Interval { first, last: listed.interval.last.min(Position(last)) };
                let mut range = GroupRecord { interval, ..listed.clone() };
                if listed.interval.first != first {
                    range.id = next_id;
                    next_id.0 += 1;
                }
                vanished.push(range);
                interval.last
            }
        };
        next = last.0.checked_add(1);
    }
    vanished
}

/// Returns the group as its leader reports it, with that leader preferred.
fn as_found(view: &ClusterView, interval: Interval, leader: &ReplicaReport) -> GroupRecord {
    let mut replicas = Vec::from_iter(leader.members.voters.last().into_iter().flatten().copied());
    replicas.sort_by_key(|replica_id| *replica_id != leader.replica_id);
    GroupRecord { id: leader.group, interval, epoch: view.directory.epoch, replicas }
}

impl AdminClient {
    /// Assesses the loss, without changing anything.
    pub async fn assess(&self) -> Result<Loss, Error> {
        let view = self.refreshed_view().await;
        if matches!(view.directory.phase, Phase::Restoring { .. }) {
            return Err(Error::Restoring);
        }
        let describe = |id: GroupId, held: Interval, survivor: Option<&ReplicaReport>| LostRange {
            id: id.0,
            start: held.first.to_string(),
            end: held.last.to_string(),
            survivor: survivor.map(|survivor| self.address(survivor.replica_id.node)),
            links: survivor.map_or(0, |survivor| survivor.links),
        };
        let lost = surviving(&view).into_iter().filter(|(_, range)| is_lost(&view, range));
        let lost = lost.map(|(held, range)| describe(range.group, held, Some(range)));
        let gone =
            vanished(&view).into_iter().map(|range| describe(range.id, range.interval, None));
        let unreachable = unreachable(&view);
        Ok(Loss {
            nodes: unreachable.iter().map(|node| self.address(*node)).collect(),
            meta: is_meta_lost(&view),
            ranges: lost.chain(gone).collect(),
            unfinished: view.directory.phase == Phase::Recovering,
            unreachable,
        })
    }

    /// Recovers from `loss`, and returns whether IDs were skipped. `skip_ids` must exceed the
    /// number of IDs that were granted since the survivors last heard of the counters.
    pub async fn recover(&self, loss: &Loss, skip_ids: u64) -> Result<bool, Error> {
        let view = self.refreshed_view().await;
        if unreachable(&view) != loss.unreachable {
            return Err(Error::LossChanged);
        }
        let skipped_ids = is_meta_lost(&view);
        if skipped_ids {
            self.force_new_meta(&view, skip_ids).await?;
        } else {
            self.edit(vec![Edit::BeginRecovery { lost: unreachable(&view) }]).await?;
        }
        self.send_catalog(&view).await?;

        let mut deadline = Instant::now() + LEADER_TIMEOUT;
        let mut stable = BTreeSet::new();
        let view = loop {
            let view = self.survivors_view().await;
            if unreachable(&view) != loss.unreachable {
                return Err(Error::LossChanged);
            }
            let before = stable.len();
            let has_waited = Instant::now() + LEADER_TIMEOUT / 2 >= deadline;
            match self.repair_groups(&view, &mut stable, has_waited).await? {
                None => match self.end_recovery(&view).await {
                    Ok(()) => break view,
                    // The catalog was edited after the view was taken, as when a router reports a
                    // revocation that the meta group has lost.
                    Err(Error::Refused(EditError::Outdated)) if Instant::now() < deadline => {
                        sleep(PAUSE).await;
                    }
                    Err(error) => return Err(error),
                },
                Some(_) if stable.len() > before => deadline = Instant::now() + LEADER_TIMEOUT,
                Some(group) if Instant::now() >= deadline => return Err(Error::Unsettled(group)),
                Some(_) => sleep(PAUSE).await,
            }
        };
        self.send_catalog(&view).await?;
        self.read_whole_catalog(LEADER_TIMEOUT).await?;
        Ok(skipped_ids)
    }

    /// Returns a view with the newest catalog and counters that any reachable node has.
    async fn refreshed_view(&self) -> ClusterView {
        let (view, _) = self.fetch_view().await;
        let addresses = view.reports.keys().map(|node| self.address(*node));
        self.refresh_from(addresses.collect()).await;
        self.survivors_view().await
    }

    /// Returns a view without the nodes that were given up, even if they are back.
    async fn survivors_view(&self) -> ClusterView {
        let (ClusterView { directory, mut reports, .. }, _) = self.fetch_view().await;
        reports.retain(|node, _| !directory.is_excluded_from_recovery(*node));
        ClusterView::new(directory, reports.into_values())
    }

    async fn force_new_meta(&self, view: &ClusterView, skip_ids: u64) -> Result<(), Error> {
        let mut catalog = Arc::unwrap_or_clone(self.catalog());
        edit::apply(&mut catalog, None, vec![Edit::BeginRecovery { lost: unreachable(view) }])?;
        catalog.backed_up.counters.skip(skip_ids);
        if catalog.directory.version > Format::FIRST {
            catalog.backed_up.counters.jump(rand::random(), wall_clock());
        }
        let mut revoked = Vec::new();
        // A release of format 1 cannot be asked.
        for report in view.reports.values().filter(|it| it.details.format > Format::FIRST) {
            let call = self.call_node::<Vec<KeyHash>>(report.node, Call::Revocations(()));
            revoked.extend(call.await?);
        }
        if catalog.directory.version == Format::FIRST {
            Arc::make_mut(&mut catalog.backed_up.registry).revoke(&std::mem::take(&mut revoked));
        }
        let survivor = best_replicas(view).get(&GroupId::META).map(|meta| meta.replica_id.node);
        let node = survivor.or(view.reports.keys().next().copied()).ok_or(Error::NoNodes)?;
        self.call_node::<()>(node, Call::ForceNewMeta(catalog.into(), revoked)).await?;
        self.refresh_from([self.address(node)].into()).await;
        self.edit(Vec::new()).await
    }

    async fn send_catalog(&self, view: &ClusterView) -> Result<(), Error> {
        let update = Call::UpdateCatalog(Arc::unwrap_or_clone(self.catalog()).into());
        let nodes = view.reports.keys();
        try_join_all(nodes.map(|node| self.call_node::<()>(*node, update.clone()))).await.map(drop)
    }

    /// Takes each group's next step, and returns a group that needed one. A group is `stable` once
    /// it has committed a non-joint membership in this era.
    async fn repair_groups(
        &self,
        view: &ClusterView,
        stable: &mut BTreeSet<GroupId>,
        has_waited: bool,
    ) -> Result<Option<GroupId>, Error> {
        let meta = best_replicas(view).get(&GroupId::META).copied();
        let meta = (Interval::RING, meta.ok_or(Error::Unsettled(GroupId::META))?);
        // The child of a split that was just applied may not have started yet.
        let can_elect =
            |range: &GroupRecord| Members::of(&range.replicas).has_majority(|s| view.is_up(s.node));
        let mut unfinished = vanished(view).into_iter().find(can_elect).map(|range| range.id);
        for (held, replica) in surviving(view).into_iter().chain([meta]) {
            let (group, node) = (replica.group, replica.replica_id.node);
            // A leader that still holds what a child has taken is yet to apply the split.
            if replica.leads && stable.contains(&group) && replica.interval == Some(held) {
                continue;
            }
            unfinished = Some(group);
            let is_lost = is_lost(view, replica) || (has_waited && lacks_replicas(view, replica));
            if group != GroupId::META && is_lost {
                self.call_node::<()>(node, Call::ForceNewRange { range: group, last: held.last })
                    .await?;
            } else if replica.leads {
                let members = Members::of(&as_found(view, held, replica).replicas);
                let change = GroupOp::SetMembers { expected: replica.members_since, members };
                let op = Call::GroupOp { era: view.directory.epoch.era, group, op: change };
                if self.call_node::<()>(node, op).await.is_ok() {
                    stable.insert(group);
                }
            }
        }
        Ok(unfinished)
    }

    async fn end_recovery(&self, view: &ClusterView) -> Result<(), Error> {
        let found = surviving(view).into_iter().map(|(held, range)| as_found(view, held, range));
        let ranges = found.chain(vanished(view)).collect::<Vec<_>>();
        let ranges = RangeMap::try_from(ranges).map_err(|_| EditError::Outdated)?;
        let meta = view.leader(GroupId::META).ok_or(Error::NoLeader(GroupId::META))?;
        let meta = as_found(view, Interval::RING, meta);
        let vanished = vanished(view).iter().map(|range| range.id).collect();
        let end_recovery = vec![Edit::EndRecovery { meta, ranges, vanished }];
        self.edit_within(LEADER_TIMEOUT, Some(view.directory.epoch), end_recovery).await
    }
}

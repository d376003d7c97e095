//! The changes that can be made to the catalog, apart from grants of IDs. Applying them is pure, so
//! every replica of the meta group gets the same result.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use terse_format::{Field, Variant};
use terse_model::{
    Format, GroupId, Id, Length, NodeId, RegistryCommand, RegistryError, RequestId, WallTime,
    registry::{RegistryUpdate, upgrade::InlineChange},
};

use crate::{
    Catalog, ColdStart, Counters, DesiredState, Directory, Epoch, FolderId, GroupRecord,
    LostChanges, Node, Phase, RangeMap, ReplicaId, Step, audit::Signature, lease::Change,
};

/// With this many ranges for each, no node leads a fifth more than the mean.
pub const RANGES_PER_NODE: u32 = 5;

/// The most nodes in a cluster. The meta group's leader and every router connect to each.
pub const MAX_NODES: usize = 1024;

/// A recovery may start from an old directory, so it skips more IDs than that can have missed.
const LOST_NODE_IDS: u32 = 1 << 12;
const LOST_IDS: u32 = 1 << 20;

/// One change to the catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    Join {
        folder: FolderId,
        address: String,
        zone: String,
    },
    /// Records a node's new address or zone.
    UpdateNode(Node),
    SetDesiredState {
        node: NodeId,
        desired_state: DesiredState,
    },
    SetDead {
        node: NodeId,
        dead: bool,
    },
    /// Removes a node that has no replica.
    RemoveNode(NodeId),
    /// Begins a move. With only `to` it adds a replica, and with only `from` it removes one.
    Move {
        group: GroupId,
        from: Option<NodeId>,
        to: Option<NodeId>,
    },
    Split(GroupId),
    Abandon(GroupId),
    /// Ends a step, once the group has committed its new members (`completed`) or its old ones.
    Finish {
        group: GroupId,
        completed: bool,
    },
    PreferLeader {
        group: GroupId,
        node: NodeId,
    },
    Pause(bool),
    Replicas(u8),
    ChangeRegistry {
        request: RequestId,
        command: RegistryCommand,
        #[serde(with = "Field::<2>")]
        by: Option<Signature>,
    },
    EndRestore,
    /// Begins a new era, and gives up the `lost` nodes besides those of an unfinished recovery.
    BeginRecovery {
        lost: Vec<NodeId>,
    },
    /// Ends a recovery, with the groups as they were found. The `vanished` ranges were not found.
    EndRecovery {
        meta: GroupRecord,
        ranges: RangeMap,
        vanished: Vec<GroupId>,
    },
    /// No ID below `next` is granted from now on.
    Advance {
        length: Length,
        next: Id,
    },
    /// Raises the cluster version, unless a node has joined since `unused_node` was read. The
    /// counters jump with `seed`.
    Upgrade {
        #[serde(with = "Variant::<2>")]
        version: Format,
        unused_node: NodeId,
        seed: u64,
        now: WallTime,
    },
    /// Moves the counters past all IDs that may have been granted before a cold start.
    #[serde(with = "Variant::<2>")]
    Resume(ColdStart),
    /// Restores grants and revocations that a router knows and the meta group has lost.
    #[serde(with = "Variant::<2>")]
    Reinstate(LostChanges),
    /// Records that a backup holds all that was acknowledged before this time.
    #[serde(with = "Variant::<2>")]
    BackedUp(WallTime),
    /// Takes over a part of another copy of the registry: a backup's, or a node's after a rollback.
    #[serde(with = "Variant::<2>")]
    AdoptRegistry(RegistryUpdate),
}

/// The reason why the meta group refused a list of edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum EditError {
    #[error("the cluster changed meanwhile; try again")]
    Outdated,
    #[error(
        "that would leave {nodes} nodes for {replicas} replicas; add a node, or lower --replicas with `terse cluster set`"
    )]
    TooFewNodes { nodes: u32, replicas: u8 },
    #[error("the cluster has {MAX_NODES} nodes, which is the limit")]
    TooManyNodes,
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error("this needs cluster version {0}; run `terse cluster upgrade` first")]
    #[serde(with = "Variant::<2>")]
    NeedsUpgrade(Format),
}

/// Applies all of `edits` or none, provided that the directory is at `expected`. Returns the
/// changes for routers' feed.
pub fn apply(
    catalog: &mut Catalog,
    expected: Option<Epoch>,
    edits: Vec<Edit>,
) -> Result<Vec<Change>, EditError> {
    if expected.is_some_and(|epoch| epoch != catalog.directory.epoch) {
        return Err(EditError::Outdated);
    }
    let mut edited = catalog.clone();
    edited.directory.epoch.count += 1;
    let untouched = edited.clone();
    let mut changes = Vec::new();
    edits.into_iter().try_for_each(|edit| edit.apply(&mut edited, &mut changes))?;
    if edited == untouched {
        return Ok(Vec::new());
    }
    // A separate registry has its own revision, so that a new key does not resend the directory.
    if edited.backed_up.registry.is_separate()
        && edited.directory == untouched.directory
        && edited.backed_up.counters == untouched.backed_up.counters
    {
        catalog.backed_up = edited.backed_up;
        return Ok(changes);
    }
    changes.extend(directory_changes(&catalog.directory, &edited.directory));
    *catalog = edited;
    Ok(changes)
}

/// Returns the changes for routers' feed when the counters and the directory are replaced by those
/// of a later copy.
pub fn differences(old: &Catalog, new: &Catalog) -> Vec<Change> {
    let mut changes =
        Vec::from_iter(grants_since(&old.backed_up.counters, &new.backed_up.counters));
    changes.push(Change::DirectoryReplaced(Box::new(new.directory.clone())));
    changes
}

fn directory_changes(old: &Directory, new: &Directory) -> Vec<Change> {
    let is_news = |node: &&Node| old.node(node.id).is_none_or(|old| old.revision < node.revision);
    let announced = new.nodes.iter().filter(is_news).cloned().map(Change::NodeUpdated);
    let mut changes: Vec<_> = announced.collect();
    if old.phase == Phase::Recovering && new.phase != old.phase {
        changes.push(Change::DirectoryReplaced(Box::new(new.clone())));
    } else {
        let placed = new.groups().filter(|group| group.epoch == new.epoch);
        changes.extend(placed.cloned().map(Change::RangeUpdated));
    }
    let departed = old.nodes.iter().filter(|node| new.node(node.id).is_none());
    changes.extend(departed.map(|node| Change::NodeRemoved(node.id)));
    changes
}

impl Edit {
    fn apply(
        self,
        Catalog { directory, backed_up }: &mut Catalog,
        changes: &mut Vec<Change>,
    ) -> Result<(), EditError> {
        match self {
            Self::Join { folder, address, zone } => join(directory, folder, address, zone)?,
            Self::UpdateNode(node) => _ = directory.update_node(&node),
            Self::SetDesiredState { node, desired_state } => {
                let node = directory.nodes.iter_mut().find(|known| known.id == node);
                let former = &mut node.ok_or(EditError::Outdated)?.desired_state;
                if std::mem::replace(former, desired_state) == DesiredState::Active {
                    check_enough_nodes(directory)?;
                }
            }
            Self::SetDead { node, dead: true } => _ = directory.dead.insert(node),
            Self::SetDead { node, dead: false } => _ = directory.dead.remove(&node),
            Self::RemoveNode(node) => {
                if directory.groups_of(node).next().is_some() {
                    return Err(EditError::Outdated);
                }
                directory.nodes.retain(|known| known.id != node);
                directory.dead.remove(&node);
            }
            Self::Move { group, from, to } => {
                let range = directory.group(group).ok_or(EditError::Outdated)?;
                let from = from.and_then(|node| range.replica_id(node));
                let to = to.map(|node| ReplicaId { node, serial: directory.next_ids.serial });
                directory.next_ids.serial += 1;
                begin(directory, group, Step::Move { from, to, abandon_requested: false })?;
            }
            Self::Split(group) => {
                let child = directory.next_ids.group;
                directory.next_ids.group.0 += 1;
                begin(directory, group, Step::Split { child })?;
            }
            Self::Abandon(group) => {
                if let Some(Step::Move { abandon_requested, .. }) = directory.steps.get_mut(&group)
                {
                    *abandon_requested = true;
                }
            }
            Self::Finish { group, completed } => finish(directory, group, completed)?,
            Self::PreferLeader { group, node } => {
                let mut replicas =
                    directory.group(group).ok_or(EditError::Outdated)?.replicas.clone();
                replicas.sort_by_key(|replica| replica.node != node);
                set_replicas(directory, group, replicas);
            }
            Self::Pause(paused) => directory.policy.paused = paused,
            Self::Replicas(replicas) => {
                directory.policy.replicas = replicas.max(1);
                check_enough_nodes(directory)?;
            }
            Self::ChangeRegistry { request, command, .. } => {
                let registry = Arc::make_mut(&mut backed_up.registry);
                match registry.apply_command(request, command, directory.version)? {
                    Some(update) if directory.version == Format::FIRST => {
                        let inline = update.changes.iter().filter_map(InlineChange::of);
                        changes.extend(inline.map(Change::InlineRegistryChanged));
                    }
                    update => changes.extend(update.map(Change::RegistryUpdated)),
                }
            }
            Self::AdoptRegistry(update) => {
                let update = Arc::make_mut(&mut backed_up.registry).adopt(update);
                changes.push(Change::RegistryUpdated(update));
            }
            Self::BackedUp(time) => directory.backed_up_at = Some(time),
            Self::EndRestore if matches!(directory.phase, Phase::Restoring { .. }) => {
                directory.phase = Phase::Serving;
            }
            Self::EndRestore => {}
            Self::BeginRecovery { lost } => {
                directory.dead.retain(|_| directory.phase == Phase::Recovering);
                directory.dead.extend(lost);
                directory.epoch.era += 1;
                directory.phase = Phase::Recovering;
                directory.next_ids.node.0 += LOST_NODE_IDS;
                directory.next_ids.group.0 += u64::from(LOST_IDS);
                directory.next_ids.serial += LOST_IDS;
                let registry = Arc::make_mut(&mut backed_up.registry);
                registry.begin_era(directory.epoch.era, directory.version);
            }
            Self::EndRecovery { meta, ranges, vanished } => {
                end_recovery(directory, meta, ranges, &vanished)
            }
            Self::Advance { length, next } => {
                backed_up.counters.advance(length, next);
                let advanced = backed_up.counters.granted(length).find(Id(0));
                changes.push(Change::granted(length, advanced.unwrap_or_default()));
            }
            Self::Upgrade { version, .. } if version <= directory.version => {}
            Self::Upgrade { version, unused_node, seed, now } => {
                if unused_node != directory.next_ids.node {
                    return Err(EditError::Outdated);
                }
                directory.version = version;
                backed_up.counters.jump(seed, now);
                changes.push(Change::DirectoryReplaced(Box::new(directory.clone())));
            }
            Self::Resume(start) => {
                let before = backed_up.counters.clone();
                backed_up.counters.resume(start);
                changes.extend(grants_since(&before, &backed_up.counters));
            }
            Self::Reinstate(LostChanges { granted, revoked }) => {
                for (length, block) in granted {
                    backed_up.counters.mark_granted(length, block);
                    changes.push(Change::granted(length, block));
                }
                if let revocations = backed_up.registry.revocations(&revoked)
                    && !revocations.is_empty()
                {
                    let registry = Arc::make_mut(&mut backed_up.registry);
                    let update = registry.commit(revocations, directory.version);
                    changes.push(Change::RegistryUpdated(update));
                }
            }
        }
        Ok(())
    }
}

fn grants_since<'a>(old: &'a Counters, new: &'a Counters) -> impl Iterator<Item = Change> + 'a {
    Length::ALL.into_iter().flat_map(|length| {
        let blocks = new.granted(length).beyond(old.granted(length));
        blocks.map(move |block| Change::granted(length, block))
    })
}

fn active(directory: &Directory) -> impl Iterator<Item = &Node> {
    directory.nodes.iter().filter(|node| node.desired_state == DesiredState::Active)
}

fn check_enough_nodes(directory: &Directory) -> Result<(), EditError> {
    let (nodes, replicas) = (active(directory).count() as u32, directory.policy.replicas);
    if nodes < replicas.into() { Err(EditError::TooFewNodes { nodes, replicas }) } else { Ok(()) }
}

fn join(
    directory: &mut Directory,
    folder: FolderId,
    address: String,
    zone: String,
) -> Result<(), EditError> {
    if directory.nodes.iter().any(|node| node.folder == folder) {
        return Ok(());
    }
    if directory.nodes.len() >= MAX_NODES {
        return Err(EditError::TooManyNodes);
    }
    // A node at the same address is the one that this one replaces.
    let nodes = active(directory).filter(|node| node.address != address).count() as u32 + 1;
    directory.policy.min_ranges = directory.policy.min_ranges.max(nodes * RANGES_PER_NODE);
    let id = directory.next_ids.node;
    directory.next_ids.node.0 += 1;
    let desired_state = DesiredState::Active;
    directory.nodes.push(Node { id, folder, address, zone, revision: 0, desired_state });
    Ok(())
}

fn begin(directory: &mut Directory, group: GroupId, step: Step) -> Result<(), EditError> {
    directory.steps.insert(group, step).map_or(Ok(()), |_| Err(EditError::Outdated))
}

fn finish(directory: &mut Directory, group: GroupId, completed: bool) -> Result<(), EditError> {
    match directory.steps.remove(&group).ok_or(EditError::Outdated)? {
        Step::Split { child } => directory.ranges.split(group, child, directory.epoch),
        step if completed => {
            let replicas = step.goal(directory.group(group).ok_or(EditError::Outdated)?);
            set_replicas(directory, group, replicas);
        }
        Step::Move { .. } => {}
    }
    Ok(())
}

fn set_replicas(directory: &mut Directory, group: GroupId, replicas: Vec<ReplicaId>) {
    match group {
        GroupId::META => {
            (directory.meta.replicas, directory.meta.epoch) = (replicas, directory.epoch)
        }
        range => directory.ranges.set_replicas(range, replicas, directory.epoch),
    }
}

fn end_recovery(
    directory: &mut Directory,
    meta: GroupRecord,
    ranges: RangeMap,
    vanished: &[GroupId],
) {
    (directory.meta, directory.ranges) = (meta, ranges);
    let groups: Vec<_> = directory.groups().cloned().collect();
    for group in groups {
        directory.next_ids.group = directory.next_ids.group.max(GroupId(group.id.0 + 1));
        set_replicas(directory, group.id, group.replicas);
    }
    for node in directory.nodes.iter_mut().filter(|node| directory.dead.contains(&node.id)) {
        node.desired_state = DesiredState::Leaving;
    }
    // Should a vanished range return, it is still in the middle of its step.
    let listed: Vec<_> = directory.groups().map(|group| group.id).collect();
    directory.steps.retain(|group, step| {
        vanished.contains(group) && !matches!(step, Step::Split { child } if listed.contains(child))
    });
    directory.phase = Phase::Serving;
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANGE: GroupId = GroupId(1);

    fn catalog() -> Catalog {
        Catalog::sample(&["a"; 4], 1, 3)
    }

    #[test]
    fn a_refused_edit_leaves_nothing_of_those_before_it() {
        let (mut catalog, before) = (catalog(), catalog());
        let drain = |node| Edit::SetDesiredState {
            node: NodeId(node),
            desired_state: DesiredState::Draining,
        };
        let refused = apply(&mut catalog, None, vec![drain(1), drain(2)]);
        assert_eq!(refused, Err(EditError::TooFewNodes { nodes: 2, replicas: 3 }));
        let late = apply(&mut catalog, Some(Epoch::default()), vec![drain(1)]);
        assert_eq!(late, Err(EditError::Outdated));
        assert_eq!(catalog, before);
    }

    #[test]
    fn a_repeated_join_makes_one_node() {
        let mut catalog = catalog();
        let join =
            Edit::Join { folder: FolderId([9; 16]), address: "x:1".into(), zone: "a".into() };
        assert_eq!(apply(&mut catalog, None, vec![join.clone()]).unwrap().len(), 1);
        let joined = catalog.clone();
        assert_eq!(apply(&mut catalog, None, vec![join]), Ok(vec![]));
        assert_eq!(catalog, joined);
    }

    #[test]
    fn only_a_directory_that_knows_a_replica_dismisses_it() {
        let mut catalog = catalog();
        let mut after = |edit| {
            apply(&mut catalog, None, vec![edit]).unwrap();
            catalog.directory.clone()
        };
        let (old, new) =
            (ReplicaId { node: NodeId(1), serial: 0 }, ReplicaId { node: NodeId(4), serial: 1 });
        let child = GroupId(2);
        let dismissed = |directory: Directory| {
            [(RANGE, old), (RANGE, new), (child, new)]
                .map(|(g, s)| directory.is_replica_removed(g, s))
        };
        let finish = Edit::Finish { group: RANGE, completed: true };
        let begin = Edit::Move { group: RANGE, from: Some(old.node), to: Some(new.node) };
        assert_eq!(dismissed(after(Edit::Pause(true))), [false; 3]);
        assert_eq!(dismissed(after(begin)), [false; 3]);
        assert_eq!(dismissed(after(finish.clone())), [true, false, false]);
        assert_eq!(dismissed(after(Edit::Split(RANGE))), [true, false, false]);
        assert_eq!(dismissed(after(finish)), [true, false, false]);
        after(Edit::Move { group: child, from: Some(new.node), to: None });
        assert_eq!(
            dismissed(after(Edit::Finish { group: child, completed: true })),
            [true, false, true]
        );
        assert_eq!(dismissed(after(Edit::BeginRecovery { lost: vec![] })), [false; 3]);
    }

    #[test]
    fn a_recovery_keeps_the_child_that_a_vanished_range_may_have() {
        let dismissed = [vec![RANGE], vec![]].map(|vanished| {
            let mut catalog = catalog();
            let Directory { meta, ranges, .. } = catalog.directory.clone();
            let begin = Edit::BeginRecovery { lost: vec![NodeId(1)] };
            let edits =
                vec![Edit::Split(RANGE), begin, Edit::EndRecovery { meta, ranges, vanished }];
            apply(&mut catalog, None, edits).unwrap();
            catalog
                .directory
                .is_replica_removed(GroupId(2), ReplicaId { node: NodeId(1), serial: 0 })
        });
        assert_eq!(dismissed, [false, true]);
    }
}

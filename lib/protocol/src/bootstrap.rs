//! The first catalog of a new cluster.

use std::collections::HashMap;

use terse_model::{Format, GroupId, Interval, NodeId};

use crate::{
    BackedUpCatalog, Catalog, DesiredState, Directory, Epoch, FolderId, GroupRecord, NextIds, Node,
    Phase, Policy, ReplicaId,
};

/// An empty node that is to be one of a new cluster's first.
pub struct InitialNode {
    pub folder: FolderId,
    pub address: String,
    pub zone: String,
}

impl Catalog {
    /// Lays out a new cluster. It needs a range, a replica, and no fewer nodes than replicas.
    pub fn initial(
        initial_nodes: Vec<InitialNode>,
        ranges: u32,
        replicas: u8,
        backed_up: BackedUpCatalog,
        phase: Phase,
    ) -> Self {
        let desired_state = DesiredState::Active;
        let node = |(InitialNode { folder, address, zone }, id)| Node {
            id,
            folder,
            address,
            zone,
            revision: 0,
            desired_state,
        };
        let nodes: Vec<Node> = initial_nodes.into_iter().zip((1..).map(NodeId)).map(node).collect();
        let next_ids = NextIds {
            node: NodeId(nodes.len() as u32 + 1),
            group: GroupId(u64::from(ranges) + 1),
            serial: 1,
        };
        let policy = Policy { replicas, min_ranges: ranges, paused: false };
        let epoch = Epoch { era: 0, count: 1 };

        let (mut held, mut turn) = (HashMap::new(), 0);
        let mut group = |(interval, id)| {
            let replicas = spread(&nodes, turn, replicas, &mut held);
            turn = (turn + 1) % nodes.len();
            GroupRecord { id: GroupId(id), interval, epoch, replicas }
        };
        let ranges: Vec<_> = Interval::tiles(ranges).zip(1..).map(&mut group).collect();
        let meta = group((Interval::RING, GroupId::META.0));
        let ranges = ranges.try_into().expect("tiles tile the ring");
        let ((dead, steps), version) = (Default::default(), Format::NEWEST);
        let directory = Directory {
            epoch,
            phase,
            policy,
            nodes,
            dead,
            meta,
            ranges,
            steps,
            next_ids,
            version,
            backed_up_at: None,
        };
        Self { directory, backed_up }
    }

    /// Returns a catalog for tests, with a node in each of `zones` and a fixed cipher key.
    pub fn sample(zones: &[&str], ranges: u32, replicas: u8) -> Self {
        let initial_node = |(zone, n): (&&str, u8)| InitialNode {
            folder: FolderId([n; 16]),
            address: format!("n{n}:1"),
            zone: (*zone).to_owned(),
        };
        let backed_up = BackedUpCatalog::new(terse_model::CipherKey([4; 32]));
        let initial_nodes = zones.iter().zip(1..).map(initial_node).collect();
        Self::initial(initial_nodes, ranges, replicas, backed_up, Phase::Serving)
    }
}

/// Assigns a group's replicas: the leader to `nodes[turn]`, and every other to a zone that the
/// group lacks, on the node there that has `held` the fewest.
fn spread(
    nodes: &[Node],
    turn: usize,
    replicas: u8,
    held: &mut HashMap<NodeId, usize>,
) -> Vec<ReplicaId> {
    let mut chosen = vec![&nodes[turn]];
    while chosen.len() < usize::from(replicas) {
        let after_leader = nodes[turn..].iter().chain(&nodes[..turn]);
        let best = after_leader.filter(|node| !chosen.contains(node)).min_by_key(|node| {
            let in_zone = chosen.iter().filter(|other| other.zone == node.zone).count();
            (in_zone, held.get(&node.id).copied())
        });
        chosen.push(best.expect("no fewer nodes than replicas"));
    }
    chosen.iter().for_each(|node| *held.entry(node.id).or_default() += 1);
    chosen.iter().map(|node| ReplicaId { node: node.id, serial: 0 }).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn leaders_and_replicas_are_spread_over_nodes_and_zones(
            zones in 1..4u8,
            per_zone in 3..6u8,
            ranges in 1..200u32,
        ) {
            let nodes = (0..zones * per_zone).map(|n| ["a", "b", "c"][usize::from(n / per_zone)]);
            let catalog = Catalog::sample(&nodes.collect::<Vec<_>>(), ranges, 3);
            let directory = &catalog.directory;
            let ranges = directory.ranges.ranges();
            for range in ranges {
                prop_assert_eq!(range.nodes().collect::<HashSet<_>>().len(), 3);
                let zone = |id: NodeId| &directory.node(id).unwrap().zone;
                prop_assert_eq!(range.nodes().map(zone).collect::<HashSet<_>>().len(), zones as usize);
            }
            let spread = |count: &dyn Fn(NodeId) -> usize| {
                let counts = || directory.nodes.iter().map(|node| count(node.id));
                counts().max().unwrap() - counts().min().unwrap()
            };
            let leaders = |node| ranges.iter().filter(|range| range.replicas[0].node == node).count();
            prop_assert!(spread(&leaders) <= 1);
            if zones != 2 {
                let replicas = |node| directory.groups_of(node).count();
                prop_assert!(spread(&replicas) <= 2);
            }
        }
    }
}

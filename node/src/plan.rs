//! A new cluster, decided once and stored on every node before any group starts.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use terse_model::{
    ApiKey, Catalog, CipherKey, Counters, Directory, GroupId, Interval, KeyHash, Node, NodeId,
    OwnerId, Range, Role,
};
use terse_raft::{ReplicaId, Seed};
use terse_wire::{ClusterId, codec};

use crate::{meta, range};

/// Names a data folder. A node whose disk was wiped has a new one, so no plan takes it for its
/// former self, whose votes it has forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct StoreId(pub [u8; 16]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub cluster: ClusterId,
    pub stores: BTreeMap<StoreId, NodeId>,
    pub catalog: Catalog,
}

/// An empty node that is to be part of a plan.
pub(crate) struct Founder {
    pub store: StoreId,
    pub address: String,
    pub zone: String,
}

impl Plan {
    /// There must be a range, a replica, and at least as many founders as replicas.
    pub fn new(founders: Vec<Founder>, ranges: u32, replicas: u8, admin_key: KeyHash) -> Self {
        let ids = || (1..).map(NodeId);
        let stores = founders.iter().map(|founder| founder.store).zip(ids()).collect();
        let node = |(Founder { address, zone, .. }, id)| Node { id, address, zone, revision: 0 };
        let nodes: Vec<Node> = founders.into_iter().zip(ids()).map(node).collect();

        let mut spread = Spread { nodes: &nodes, replicas, held: HashMap::new(), groups: 0 };
        let range =
            |(interval, id)| Range { id: GroupId(id), interval, epoch: 0, replicas: spread.next() };
        let ranges: Vec<_> = Interval::tiles(ranges).zip(1..).map(range).collect();
        let meta = spread.next();
        let ranges = ranges.try_into().expect("tiles tile the ring");
        let catalog = Catalog {
            directory: Directory { nodes, meta, ranges, replicas },
            cipher_key: CipherKey(rand::random()),
            counters: Counters::default(),
            keys: vec![ApiKey { hash: admin_key, owner: OwnerId::ADMIN, role: Role::Admin }],
        };
        Self { cluster: ClusterId::random(), stores, catalog }
    }

    /// The replicas that `node` starts with.
    pub fn seeds(&self, node: NodeId) -> Vec<Seed> {
        let Directory { meta, ranges, .. } = &self.catalog.directory;
        let replica = |node: &NodeId| ReplicaId { node: node.0, serial: 0 };
        let seed = |group: GroupId, members: &[NodeId], summary| {
            members.contains(&node).then(|| Seed {
                group: terse_raft::GroupId(group.0),
                replica: replica(&node),
                voters: members.iter().map(replica).collect(),
                summary,
            })
        };
        let empty = |range: &Range| codec::encode(&range::Summary::empty(range.interval));
        let ranges =
            ranges.ranges().iter().map(|range| seed(range.id, &range.replicas, empty(range)));
        let meta = seed(GroupId::META, meta, codec::encode(&meta::Summary::default()));
        ranges.chain([meta]).flatten().collect()
    }
}

/// Deals out groups: leaders in turn, and each other replica to a zone that the group lacks, on
/// the node there that holds the fewest.
struct Spread<'a> {
    nodes: &'a [Node],
    replicas: u8,
    held: HashMap<NodeId, usize>,
    groups: usize,
}

impl Spread<'_> {
    fn next(&mut self) -> Vec<NodeId> {
        let turn = self.groups % self.nodes.len();
        self.groups += 1;
        let mut chosen = vec![&self.nodes[turn]];
        while chosen.len() < usize::from(self.replicas) {
            let after_leader = self.nodes[turn..].iter().chain(&self.nodes[..turn]);
            let best = after_leader.filter(|node| !chosen.contains(node)).min_by_key(|node| {
                let in_zone = chosen.iter().filter(|other| other.zone == node.zone).count();
                (in_zone, self.held.get(&node.id).copied())
            });
            chosen.push(best.expect("no fewer nodes than replicas"));
        }
        chosen.iter().for_each(|node| *self.held.entry(node.id).or_default() += 1);
        chosen.iter().map(|node| node.id).collect()
    }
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
            let founder = |n: u8| Founder {
                store: StoreId([n; 16]),
                address: format!("node-{n}:1"),
                zone: format!("zone-{}", n / per_zone),
            };
            let plan = Plan::new((0..zones * per_zone).map(founder).collect(), ranges, 3, KeyHash([0; 32]));
            let directory = &plan.catalog.directory;
            let ranges = directory.ranges.ranges();
            for range in ranges {
                prop_assert_eq!(range.replicas.iter().collect::<HashSet<_>>().len(), 3);
                let zone = |id: &NodeId| &directory.node(*id).unwrap().zone;
                prop_assert_eq!(range.replicas.iter().map(zone).collect::<HashSet<_>>().len(), zones as usize);
            }
            let spread = |count: &dyn Fn(NodeId) -> usize| {
                let counts = || directory.nodes.iter().map(|node| count(node.id));
                counts().max().unwrap() - counts().min().unwrap()
            };
            let leaders = |node| ranges.iter().filter(|range| range.replicas[0] == node).count();
            prop_assert!(spread(&leaders) <= 1);
            if zones != 2 {
                let replicas = |node| plan.seeds(node).len();
                prop_assert!(spread(&replicas) <= 2);
            }
        }
    }
}

//! The stored form of new replicas.

use terse_model::{Format, GroupId, NodeId};
use terse_protocol::{Directory, GroupRecord, ReplicaId};
use terse_raft::NewReplica;
use terse_wire::codec;

use crate::{
    replica::{meta, summary::Summary},
    storage::ids,
};

/// Returns the replicas that `node` starts with in a new cluster.
pub(crate) fn initial_replicas(directory: &Directory, node: NodeId) -> Vec<NewReplica> {
    let replica = |group: &GroupRecord| {
        let voters = group.replicas.iter().copied().map(ids::raft_replica).collect();
        let start = Some((0, voters));
        let mut replica = NewReplica { start, ..empty_replica(group, group.replica_id(node)?) };
        if group.id != GroupId::META && directory.version > Format::FIRST {
            let counted_to = Some(group.interval.last);
            replica.summary =
                codec::encode(&Summary { counted_to, ..Summary::empty(group.interval) });
        }
        Some(replica)
    };
    directory.groups().filter_map(replica).collect()
}

/// Returns a replica that has no state yet, but reserves its group's interval on this node.
pub(crate) fn empty_replica(group: &GroupRecord, replica_id: ReplicaId) -> NewReplica {
    let summary = match group.id {
        GroupId::META => codec::encode(&meta::Summary::default()),
        _ => codec::encode(&Summary::empty(group.interval)),
    };
    NewReplica {
        group: ids::raft_group(group.id),
        replica: ids::raft_replica(replica_id),
        start: None,
        summary,
    }
}

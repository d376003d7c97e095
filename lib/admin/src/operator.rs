//! The commands that change a running cluster.

use terse_model::{Format, Id, KeyHash, Length, NodeId, RegistryCommand, RequestId};
use terse_placement::{ClusterView, MAX_HEADROOM, MIN_HEADROOM};
use terse_protocol::{
    Actor, DesiredState, Node,
    admin::Call,
    audit::Signature,
    edit::{Edit, EditError},
    report::NodeReport,
};

use crate::{AdminClient, Error, client::REPORT, wall_clock};

impl AdminClient {
    /// Finds a node by its ID or its address. If several have had the address, the latest is
    /// chosen.
    pub async fn node(&self, name: &str) -> Result<Node, Error> {
        self.edit(Vec::new()).await?;
        let catalog = self.catalog();
        let mut nodes = catalog.directory.nodes.iter().rev();
        let node = nodes.find(|node| node.address == name || node.id.to_string() == name);
        node.cloned().ok_or_else(|| Error::NoSuchNode(name.to_owned()))
    }

    /// Starts or cancels the draining or removal of a node.
    pub async fn set_desired_state(
        &self,
        node: &Node,
        desired_state: DesiredState,
    ) -> Result<(), Error> {
        if node.desired_state == DesiredState::Active && desired_state != DesiredState::Active {
            check_removable(&self.fetch_view().await.0, node)?;
        }
        self.edit(vec![Edit::SetDesiredState { node: node.id, desired_state }]).await
    }

    /// Advances a length's counter to `next`, unless it is past that, and returns its next ID.
    pub async fn advance(&self, length: Length, next: Id) -> Result<Id, Error> {
        self.edit(vec![Edit::Advance { length, next }]).await?;
        Ok(self.catalog().backed_up.counters.next(length))
    }

    /// Compacts a node's state, and returns its size on disk before and after.
    pub async fn compact(&self, node: NodeId) -> Result<[u64; 2], Error> {
        let report = || self.call_node::<NodeReport>(node, REPORT);
        let NodeReport { stored_bytes: before, space, .. } = report().await?;
        // A compaction writes new files before it deletes old ones, and other writes need room too.
        let needed = before.min(MAX_HEADROOM) + MIN_HEADROOM;
        if space.free < needed {
            return Err(Error::NoRoomToCompact { free: space.free, needed });
        }
        self.call_node::<()>(node, Call::Compact).await?;
        Ok([before, report().await?.stored_bytes])
    }

    /// Adds an admin key, which every router accepts by the time this returns.
    pub async fn add_admin_key(&self, hash: KeyHash) -> Result<(), Error> {
        let (request, at) = (RequestId(rand::random()), wall_clock());
        let is_audited = self.catalog().directory.version > Format::FIRST;
        let by = is_audited.then_some(Signature { actor: Actor::Operator, at });
        let command = RegistryCommand::admin_key(hash, at);
        self.edit(vec![Edit::ChangeRegistry { request, command, by }]).await
    }
}

/// Fails if the other nodes could not hold this one's replicas, or if a group's majority needs it.
fn check_removable(view: &ClusterView, node: &Node) -> Result<(), Error> {
    let directory = &view.directory;
    let others = directory.nodes.iter().filter(|other| other.id != node.id && view.stays(other));
    let (nodes, replicas) = (others.count() as u32, directory.policy.replicas);
    if nodes < replicas.into() {
        return Err(EditError::TooFewNodes { nodes, replicas }.into());
    }
    for group in directory.groups().filter(|group| group.replica_id(node.id).is_some()) {
        let leader = view.leader(group.id).ok_or(Error::NoLeader(group.id))?;
        let others = || group.replicas.iter().filter(|replica| replica.node != node.id);
        let up_to_date = others().filter(|replica| leader.up_to_date.contains(replica)).count();
        if up_to_date < others().count() && up_to_date <= group.replicas.len() / 2 {
            return Err(Error::Needed { address: node.address.clone(), group: group.id });
        }
    }
    Ok(())
}

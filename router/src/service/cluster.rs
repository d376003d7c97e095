//! Calls to the meta group: the cluster's state, and changes to keys, domains and rules.

use std::time::Duration;

use serde::de::DeserializeOwned;
use terse_model::{RegistryCommand, RegistryError};
use terse_protocol::{audit::Signature, message::Request, status::Status};

use super::{Action, Service, ServiceError};
use crate::{
    clock,
    cluster::{OPERATION_TIMEOUT, Unavailable, UnavailableReason},
};

/// The time for one node to hear from all the others, or to give up on them.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The most attempts at an edit's compare-and-swap. One editor wins each, so this many can race.
pub(super) const MAX_EDIT_ATTEMPTS: usize = 32;

impl Service<'_> {
    pub async fn read_cluster(&self) -> Result<Status, ServiceError> {
        self.authorize(Action::ReadCluster)?;
        // The meta leader is up, since its lease was just used to check the caller's key.
        let node = self.links.cluster().meta.leader();
        let status = self.links.client.nodes.ask_any([node], &Request::Status, TIMEOUT).await;
        Ok(status.ok_or(UnavailableReason::NoLeader)?)
    }

    /// Changes the registry. On success every router's copy has the change, including this one's.
    pub(super) async fn apply_command(
        &self,
        command: RegistryCommand,
    ) -> Result<Result<(), RegistryError>, Unavailable> {
        let (request, cluster) = (self.links.client.next_request(), self.links.cluster());
        let outcome: Result<(), _> = self
            .ask_meta(&Request::ChangeRegistry { request, command, by: self.signature() })
            .await?;
        // The leader does not wait for a router without a lease, which this one may be.
        if outcome.is_ok() && !cluster.wait_until_current(OPERATION_TIMEOUT / 2).await {
            return Err(Unavailable { cause: UnavailableReason::NoLeader, may_have_applied: true });
        }
        Ok(outcome)
    }

    /// Returns what the meta group records of who asks for a change, if it keeps such a record.
    pub(super) fn signature(&self) -> Option<Signature> {
        self.keeps_history().then(|| Signature { actor: self.principal.actor, at: clock::wall() })
    }

    pub(super) async fn ask_meta<A: DeserializeOwned>(
        &self,
        request: &Request,
    ) -> Result<A, Unavailable> {
        let (meta, deadline) = (&self.links.cluster().meta, clock::now() + OPERATION_TIMEOUT);
        Ok(self.links.client.nodes.ask_leader(meta, request, deadline).await?.answer)
    }
}

//! The messages of the admin lane.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use terse_model::{GroupId, Node, NodeId};
use terse_wire::{CallError, ClusterId, ConnectError, Credentials, Lane};

use crate::plan::{Plan, StoreId};

/// Starting a thousand replicas takes the longest.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Reply: [`Hello`].
    Hello,
    /// Offers a plan, which a node takes if it has none and is named in it. Reply: the
    /// `Option<Plan>` that the node then has.
    Plan(Option<Box<Plan>>),
    /// Every node has this cluster's plan. Reply: `bool`, whether that was news.
    Start(ClusterId),
    /// Reply: `Option<(ClusterId, Directory)>`.
    Directory,
    /// Reply: `Option<Report>`.
    Report,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub store: StoreId,
    pub address: String,
    pub zone: String,
    /// Once it has a plan.
    pub cluster: Option<ClusterId>,
    /// Once its replicas run.
    pub node: Option<Node>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub node: NodeId,
    pub bytes: u64,
    pub groups: Vec<GroupReport>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GroupReport {
    pub id: GroupId,
    /// Whether the node leads the group, and a majority answers it.
    pub leads: bool,
    /// From the leader: the nodes whose replicas answer and are nearly up to date.
    pub in_step: Vec<NodeId>,
    pub links: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum AskError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Call(#[from] CallError),
}

/// One call, on a connection of its own.
pub(crate) async fn ask<A: DeserializeOwned>(
    credentials: &Credentials,
    address: &str,
    cluster: Option<ClusterId>,
    lane: Lane,
    request: &(impl Serialize + Sync),
) -> Result<A, AskError> {
    let (driver, _) = terse_wire::connect(credentials, address, cluster, lane).await?;
    let call = |connection: terse_wire::Connection| async move {
        connection.call(request, PATIENCE).await
    };
    Ok(driver.run_during(call).await?)
}

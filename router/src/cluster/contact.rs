//! Finds the cluster through the `--join` addresses.

use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use terse_model::{Catalog, message::Request};
use terse_wire::{CallError, ClusterId, ConnectError, Connection, Credentials, Lane, connect};
use tokio::time::sleep;

use super::Cluster;
use crate::clock;

const PATIENCE: Duration = Duration::from_secs(3);
const FIRST_CONTACT_PAUSE: Duration = Duration::from_millis(100);
const LOST_CONTACT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum ContactError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Call(#[from] CallError),
}

/// Asks one node for its catalog, which may be out of date.
async fn ask(
    credentials: &Credentials,
    address: &str,
    cluster: Option<ClusterId>,
) -> Result<(ClusterId, Catalog), ContactError> {
    let cluster = match cluster {
        Some(known) => known,
        None => connect(credentials, address, None, Lane::Admin)
            .await?
            .1
            .ok_or(ConnectError::NoCluster)?,
    };
    let (driver, _) = connect(credentials, address, Some(cluster), Lane::Service).await?;
    let call = |node: Connection| async move {
        node.call::<Option<Catalog>>(&Request::Catalog, PATIENCE).await
    };
    Ok((cluster, driver.run_during(call).await?.ok_or(CallError::Lost)?))
}

/// Tries until a node answers. The router then belongs to that node's cluster for life.
pub(crate) async fn find(credentials: &Credentials, join: &[String]) -> (ClusterId, Catalog) {
    let mut last_complaint = String::new();
    loop {
        let attempts = join.iter().map(|address| {
            Box::pin(async move {
                ask(credentials, address, None).await.map_err(|error| (address, error))
            })
        });
        let (address, error) = match select_ok(attempts).await {
            Ok((found, _)) => return found,
            Err(failure) => failure,
        };
        if error.to_string() != last_complaint {
            tracing::warn!("waiting for the cluster: {address}: {error}");
            last_complaint = error.to_string();
        }
        sleep(FIRST_CONTACT_PAUSE).await;
    }
}

/// While the meta group is out of reach, looks for new addresses: its nodes may all have moved.
pub(crate) async fn keep_in_touch(cluster: &Cluster, join: &[String]) {
    loop {
        sleep(LOST_CONTACT_PAUSE).await;
        if !cluster.meta.is_leased(clock::now()) {
            let asks =
                join.iter().map(|address| ask(&cluster.credentials, address, Some(cluster.id)));
            for (_, catalog) in join_all(asks).await.into_iter().flatten() {
                catalog.directory.nodes.iter().for_each(|node| cluster.learn(node));
            }
        }
    }
}

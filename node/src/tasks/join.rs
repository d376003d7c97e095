//! What a node does with its `--join` addresses when it starts.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use terse_admin::{AdminClient, Error as AdminError};
use terse_protocol::edit::Edit;
use terse_runtime::{RepeatFilter, task::idle};
use terse_wire::{Channel, ClusterId, ExpectedPeer};
use tokio::time::sleep;

use crate::{
    config::Settings,
    error::Error,
    storage::{DataDir, Identity},
    store::local_catalog,
};

const PAUSE: Duration = Duration::from_millis(500);

/// A node on an empty folder joins as soon as one of the addresses belongs to a cluster, unless
/// `init` comes first.
pub(crate) async fn find_cluster(data_dir: &DataDir, settings: &Settings) -> Result<(), Error> {
    if let Some(ours) = data_dir.cluster() {
        return check_addresses(data_dir, settings, ours).await;
    }
    if settings.join.is_empty() {
        tracing::info!("waiting for `terse init`");
        return Ok(());
    }
    let mut repeats = RepeatFilter::default();
    while data_dir.cluster().is_none() {
        let Err(error) = join(data_dir, settings).await? else { break };
        idle(sleep(PAUSE)).await;
        // `terse dev` has initialised its nodes by now, so its users are not told to do that.
        if data_dir.cluster().is_none() && repeats.is_new(&error) {
            tracing::info!("waiting for `terse init`, or for a cluster to join: {error}");
        }
    }
    Ok(())
}

/// Tries to join once. The inner error is worth a retry, and the outer one is fatal.
async fn join(data_dir: &DataDir, settings: &Settings) -> Result<Result<(), AdminError>, Error> {
    let client = match AdminClient::find(settings.credentials.clone(), &settings.join).await {
        Ok(client) => client,
        Err(error) => return Ok(Err(error)),
    };
    // A cluster starts only once all initial nodes have its plan, so a node without one is new.
    let _guard = data_dir.identity_lock.lock().await;
    let Identity { folder, plan: None, .. } = data_dir.identity() else { return Ok(Ok(())) };
    let (address, zone) = (settings.advertise.clone(), settings.zone.clone());
    match client.edit_within(PAUSE, None, vec![Edit::Join { folder, address, zone }]).await {
        Ok(()) => {}
        Err(AdminError::Refused(cause)) => return Err(Error::Join(cause)),
        Err(error) => return Ok(Err(error)),
    }
    let catalog = Arc::unwrap_or_clone(client.catalog());
    let own = catalog.directory.nodes.iter().find(|node| node.folder == folder);
    let membership = Some((client.cluster, own.ok_or(Error::Removed)?.id));
    let identity = Identity { folder, plan: None, membership };
    let records = local_catalog::records(&catalog, None);
    data_dir.store_identity(identity, catalog.directory.version, records, Vec::new()).await?;
    tracing::info!(cluster = %client.cluster, "joined the cluster");
    Ok(Ok(()))
}

/// Fails if the addresses lead to another cluster and not to this folder's. One stray node among
/// them must not stop a healthy one.
async fn check_addresses(
    data_dir: &DataDir,
    settings: &Settings,
    ours: ClusterId,
) -> Result<(), Error> {
    let others = settings.join.iter().filter(|address| **address != settings.advertise);
    let dial = async |address: &String| {
        let handshake =
            terse_wire::connect(&settings.credentials, address, ExpectedPeer::Any, Channel::Admin);
        Some((address.clone(), handshake.await.ok()?.1?))
    };
    let found: Vec<_> = join_all(others.map(dial)).await.into_iter().flatten().collect();
    match found.first() {
        Some((address, theirs)) if found.iter().all(|(_, cluster)| *cluster != ours) => {
            let (path, address) = (data_dir.path.clone(), address.clone());
            Err(Error::OtherCluster { path, ours, address, theirs: *theirs })
        }
        _ => Ok(()),
    }
}

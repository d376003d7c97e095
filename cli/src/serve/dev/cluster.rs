//! The nodes of `terse dev`.

use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZeroUsize;

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, select_all};
use terse_admin::{self as admin, AdminClient, NewCluster};
use terse_node::Node;
use terse_wire::{Credentials, Secret};

use crate::admin_key::AdminKey;
use crate::dev_dir::{DevDir, key_in};
use crate::output;
use crate::serve::monitor::Probe;
use crate::serve::node::StorageArgs;

/// The nodes that `terse dev` has started so far, all of which must be stopped.
pub struct DevCluster {
    pub secret: Secret,
    pub addresses: Vec<String>,
    nodes: Vec<Node>,
}

impl DevCluster {
    pub fn new(folder: &DevDir) -> DevCluster {
        // A full disk must not stop redirects.
        let secret = folder.secret().unwrap_or_else(|error| {
            output::warn(format_args!("browsers will have to sign in after each start: {error:#}"));
            Secret::random()
        });
        DevCluster { secret, addresses: Vec::new(), nodes: Vec::new() }
    }

    pub async fn start_nodes(
        &mut self,
        folder: &DevDir,
        storage: &StorageArgs,
        threads: NonZeroUsize,
    ) -> Result<()> {
        // All are bound first, since each node finds the others' new ports through its `join`.
        let mut listeners = Vec::new();
        for _ in folder.nodes() {
            let listener =
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
            self.addresses.push(listener.local_addr()?.to_string());
            listeners.push(listener);
        }
        for ((data, listener), address) in folder.nodes().zip(listeners).zip(&self.addresses) {
            let (join, secret) = (self.addresses.clone(), self.secret.clone());
            let config = storage.config(data, listener, address.clone(), join, secret, threads);
            self.nodes.push(Node::start(config).await?);
        }
        Ok(())
    }

    /// Creates or upgrades the cluster. Returns its admin key, or `None` if that has been lost.
    pub async fn init(&self, folder: &DevDir, given: Option<AdminKey>) -> Result<Option<AdminKey>> {
        let stored = key_in(&folder.path)?;
        let offered = stored.clone().or(given.clone()).unwrap_or_else(AdminKey::generate);
        if stored.is_none() {
            // The key is stored first, so that a crash cannot leave a cluster whose key is unknown.
            folder.store_key(&offered)?;
        }
        let new = NewCluster { nodes: self.addresses.clone(), ranges: None, replicas: None };
        let found = admin::init(&self.secret, new, offered.hash()).await?;
        ensure!(
            found.nodes == self.nodes.len(),
            "{} has become part of a cluster of {} nodes; run it with `terse node`",
            folder.path.display(),
            found.nodes
        );
        let client = AdminClient::find(Credentials::new(&self.secret), &self.addresses);
        let upgrade = async { client.await?.upgrade().await };
        // A failed upgrade, as on a full disk, must not stop redirects.
        if let Err(error) = upgrade.await {
            output::warn(format_args!(
                "the folder's format was not upgraded, and the next start will try again: {error}"
            ));
        }

        if found.admin_keys.contains(&offered.hash()) {
            if given.is_some_and(|given| given != offered) {
                output::warn(
                    "TERSE_ADMIN_KEY is ignored: this folder keeps the key of its first start",
                );
            }
            return Ok(Some(offered));
        }
        // The key file was lost or changed. Redirects do not need it, so the start goes on.
        let recovered = given.filter(|given| found.admin_keys.contains(&given.hash()));
        match &recovered {
            Some(key) => folder.store_key(key)?,
            None => {
                if stored.is_none() {
                    folder.forget_key()?;
                }
                output::warn(
                    "this folder's admin key is lost; start with TERSE_ADMIN_KEY set to it",
                );
            }
        }
        Ok(recovered)
    }

    pub fn probes(&self) -> impl Iterator<Item = Probe> {
        self.nodes.iter().map(|node| Probe::Node(node.probe()))
    }

    /// Resolves when any node has stopped by itself. [`DevCluster::stop`] then gives the cause.
    pub async fn failed(&self) {
        select_all(self.nodes.iter().map(|node| Box::pin(node.failed()))).await;
    }

    pub async fn stop(self) -> Result<()> {
        let outcomes = join_all(self.nodes.into_iter().map(Node::stop)).await;
        outcomes.into_iter().collect::<Result<(), _>>().context("a node failed")
    }
}

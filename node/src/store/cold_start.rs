//! Keeps a meta group that starts from stored state from granting an ID twice.
//!
//! A process cannot tell a restart of the whole group from a rollback of all its folders. So a
//! leader first [resumes](terse_protocol::Counters::resume) the counters, unless it knows that the
//! group has run all along: because an earlier leader has polled it, or because it was there when
//! the cluster was created. Restarts of one node at a time therefore change nothing.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use terse_admin::{wall_clock, wall_time};
use terse_model::{Format, Length};
use terse_protocol::{ColdStart, Node, edit::Edit, message::RpcError};
use terse_wire::planted;
use tokio::{sync::Mutex, time::timeout};

use super::Store;
use crate::{replica::meta::Meta, upgrade};

/// How long a cold start waits for a node's copy of the catalog.
const COPY_TIMEOUT: Duration = Duration::from_secs(1);

/// This records whether the process knows that the meta group's counters are past every granted ID.
pub(crate) struct IdCounterGuard {
    is_safe: parking_lot::Mutex<bool>,
    saved_at: SystemTime,
    /// It is held while the counters are resumed, so that they jump once.
    resuming: Mutex<()>,
}

impl IdCounterGuard {
    pub fn new(is_safe: bool, saved_at: SystemTime) -> Self {
        Self { is_safe: is_safe.into(), saved_at, resuming: Mutex::default() }
    }

    pub fn is_safe(&self) -> bool {
        *self.is_safe.lock()
    }

    /// The counters become unsafe when this node turns out to be rolled back.
    pub fn set_safe(&self, is_safe: bool) {
        *self.is_safe.lock() = is_safe;
    }

    /// The counters become safe when a leader whose own are safe polls this node, unless the node
    /// is rolled back: a partitioned leader also polls, and other nodes may be rolled back later.
    pub fn confirm_safe(&self, store: &Store) {
        // The check is made under the lock, so that it cannot undo the effect of a new rollback.
        let mut is_safe = self.is_safe.lock();
        *is_safe |= !store.is_rolled_back();
    }

    /// Returns once this leader may grant IDs.
    pub async fn ensure_safe(&self, store: &Store, meta: &Meta) -> Result<(), RpcError> {
        let _guard = self.resuming.lock().await;
        if planted::is_on("no-skip-after-rollback") {
            self.set_safe(true);
        }
        if self.is_safe() {
            return Ok(());
        }
        meta.replica.leading()?;
        if !self.adopt_later_copy(store, meta).await? {
            let catalog = meta.catalog()?;
            let advance = |length| Edit::Advance {
                length,
                next: upgrade::skip_to(&catalog.backed_up.counters, length),
            };
            let edits = match catalog.directory.version {
                Format::FIRST => Length::ALL.map(advance).into(),
                _ => vec![Edit::Resume(self.cold_start())],
            };
            meta.edit(None, edits).await?.map_err(|_| RpcError::NotReady)?;
        }
        self.set_safe(true);
        tracing::info!("the meta group has started from stored state, so some IDs were skipped");
        Ok(())
    }

    /// Has the meta group adopt any reachable node's later catalog, and resume the counters.
    /// Returns false, with nothing changed, if no node has one.
    pub async fn adopt_later_copy(&self, store: &Store, meta: &Meta) -> Result<bool, RpcError> {
        let client = store.admin_client();
        let nodes = &client.catalog().directory.nodes;
        let ask =
            |node: &Node| timeout(COPY_TIMEOUT, client.refresh_from([node.address.clone()].into()));
        let (_, registry) =
            tokio::join!(join_all(nodes.iter().map(ask)), client.refresh_registry());
        registry.map_err(|_| RpcError::NotReady)?;
        // A copy that was read before a barrier is ahead only if the group was rolled back.
        meta.replica.barrier().await?;
        let (copy, own) = (client.catalog(), meta.catalog()?);
        // A recovery that this group had no part in has replaced it.
        if copy.directory.epoch.era > own.directory.epoch.era {
            return Err(RpcError::NoReplica);
        }
        let is_ahead = copy.is_ahead_of(&own) && own.directory.version > Format::FIRST;
        if is_ahead {
            let (ours, theirs) = (&own.backed_up.registry, &copy.backed_up.registry);
            if theirs.revision() > ours.revision() {
                for update in theirs.updates_since(ours) {
                    let adopted = meta.edit(None, vec![Edit::AdoptRegistry(update)]).await?;
                    adopted.map_err(|_| RpcError::NotReady)?;
                }
            }
            meta.adopt(Arc::unwrap_or_clone(copy), self.cold_start()).await?;
            tracing::warn!(
                "the meta group was rolled back, and has taken over a node's later catalog"
            );
        }
        Ok(is_ahead)
    }

    fn cold_start(&self) -> ColdStart {
        let (saved_at, now) = (wall_time(self.saved_at), wall_clock());
        ColdStart { saved_at, now, seed: rand::random() }
    }
}

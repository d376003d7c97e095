//! Answers requests about the registry, the rules and the record of changes to them.

use std::sync::Arc;

use terse_model::{
    Index, Pattern, RegistryCommand, RegistryError, RequestId, Rules,
    registry::{
        Revision,
        shard::{Digests, RegistryPart},
    },
};
use terse_protocol::{
    audit::{AuditEntry, Signature},
    edit::{Edit, EditError},
    message::{ReadFrom, RpcError, RulePage},
};

use super::RouterService;
use crate::replica::meta::Meta;

impl RouterService {
    /// Returns the meta group's replica, and the feed index that it must have reached for a read.
    async fn meta_for(&self, from: ReadFrom) -> Result<(Arc<Meta>, Index), RpcError> {
        let meta = self.store.meta()?;
        let applied = match from {
            ReadFrom::Applied(applied) => applied,
            ReadFrom::Leader => meta.replica.barrier().await.map(|_| Index(0))?,
        };
        Ok((meta, applied))
    }

    pub(super) async fn apply_command(
        &self,
        request: RequestId,
        command: RegistryCommand,
        by: Option<Signature>,
    ) -> Result<Result<(), RegistryError>, RpcError> {
        // A group that was rolled back would give out the IDs of owners and domains again.
        let meta = self.store.meta()?;
        self.store.id_counters.ensure_safe(&self.store, &meta).await?;
        match meta.edit(None, vec![Edit::ChangeRegistry { request, command, by }]).await? {
            Ok(_) => Ok(Ok(())),
            Err(EditError::Registry(error)) => Ok(Err(error)),
            // Routers check the version first, so this node has lost an upgrade that they know of.
            Err(EditError::NeedsUpgrade(_)) => Err(RpcError::NotReady),
            Err(other) => unreachable!("a registry command was refused with: {other}"),
        }
    }

    pub async fn rules(
        &self,
        after: Option<Pattern>,
        limit: u32,
        from: ReadFrom,
    ) -> Result<RulePage, RpcError> {
        let (meta, applied) = self.meta_for(from).await?;
        let (reader, limit) = (meta.clone(), Rules::MAX_AT_ONCE.min(limit as usize));
        let _permit = self.readers.acquire().await;
        let page = self.store.read(move || reader.rules(applied, after.as_ref(), limit)).await;
        // A replica is unregistered before its keys are deleted.
        if Arc::ptr_eq(&meta, &self.store.meta()?) { page } else { Err(RpcError::NoReplica) }
    }

    pub async fn registry(
        &self,
        digests: Digests,
        from: Option<ReadFrom>,
    ) -> Result<RegistryPart, RpcError> {
        let registry = match from {
            Some(from) => {
                self.meta_for(from).await.and_then(|(meta, index)| meta.registry(index))?
            }
            None => self.store.catalog().backed_up.registry,
        };
        if registry.revision() == Revision::ABSENT {
            return Err(RpcError::NotReady);
        }
        let _permit = self.listers.acquire().await;
        self.store.read(move || Ok(registry.part_for(&digests))).await
    }

    pub(super) async fn audit(&self, before: u64) -> Result<Vec<(u64, AuditEntry)>, RpcError> {
        let (meta, _) = self.meta_for(ReadFrom::Leader).await?;
        let _permit = self.listers.acquire().await;
        self.store.read(move || meta.audit_entries(before)).await
    }
}

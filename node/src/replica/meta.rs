//! The meta group: the catalog, the ID blocks granted from it, and the rules.

mod audit;
mod machine;
pub(crate) mod rules;

use std::sync::Arc;

use terse_model::{
    Format, GroupId, Index, Interval, KeyHash, Length, Pattern, Registry, RouterId, RuleChange,
    TooManyRules,
};
use terse_protocol::{
    Block, Catalog, ColdStart, Epoch,
    audit::{AuditEntry, Signature},
    edit::{self, Edit, EditError},
    lease::Change,
    message::{CatchUp, Renewal, RpcError, RuleCounts, RulePage},
};
use terse_raft::{Error, Host, ReplicaId, State, blocking};
use terse_wire::{Connection, codec, planted};

use self::machine::Machine;
use crate::{
    replica::{ReadError, Replica},
    storage::ids,
};

pub(crate) use machine::{Command, Summary, records};

/// A running replica of the meta group.
pub(crate) struct Meta {
    pub replica: Replica,
    machine: Arc<Machine>,
}

impl Meta {
    pub async fn start(host: &Host, state: Arc<State>, id: ReplicaId) -> Result<Self, Error> {
        let machine = Arc::new(blocking(move || Machine::load(state)).await?);
        let raft = host.start(ids::raft_group(GroupId::META), id, machine.clone()).await?;
        let replica = Replica { group: GroupId::META, raft, publisher: machine.publisher.clone() };
        Ok(Self { replica, machine })
    }

    /// Returns the catalog as far as this replica has applied it.
    pub fn catalog(&self) -> Result<Arc<Catalog>, RpcError> {
        self.machine.current().map(|(_, catalog)| catalog).ok_or(RpcError::NotReady)
    }

    /// Grants a block of IDs. It waits for leases, since a router that did not know of the block
    /// would answer 404 for its codes.
    pub async fn grant(&self, length: Length, size: u64) -> Result<Option<Block>, RpcError> {
        if planted::is_on("grant-before-commit") {
            self.replica.leading()?;
            let block = self.catalog()?.backed_up.counters.clone().grant(length, size);
            let commit = self.replica.propose::<Option<Block>>(Command::Grant { length, size });
            tokio::time::timeout(std::time::Duration::from_millis(50), commit).await.ok();
            return Ok(block);
        }
        let (term, block) = self.replica.propose(Command::Grant { length, size }).await?;
        self.replica.wait_for_leases(term).await?;
        Ok(block)
    }

    /// Applies `edits` and returns the new catalog. With no edits, it is a linearizable read.
    pub async fn edit(
        &self,
        expected: Option<Epoch>,
        edits: Vec<Edit>,
    ) -> Result<Result<Arc<Catalog>, EditError>, RpcError> {
        self.replica.leading()?;
        let needed = edits.iter().map(required_version).max().unwrap_or_default();
        if needed > self.catalog()?.directory.version {
            // A new leader may not have applied an upgrade yet.
            self.replica.barrier().await?;
            if needed > self.catalog()?.directory.version {
                return Ok(Err(EditError::NeedsUpgrade(needed)));
            }
        }
        // Routers rely on the registry, the grants and the version. The rest is only a hint.
        let waits = edits.iter().any(|edit| {
            matches!(
                edit,
                Edit::ChangeRegistry { .. }
                    | Edit::AdoptRegistry(_)
                    | Edit::Reinstate(_)
                    | Edit::Upgrade { .. }
            )
        });
        let edited = self.replica.propose::<Result<(), _>>(Command::Edit { expected, edits });
        let (term, edited) = edited.await?;
        if waits {
            self.replica.wait_for_leases(term).await?;
        }
        self.catalog().map(|catalog| edited.map(|()| catalog))
    }

    /// Returns the entry that last changed the rules. The read is linearizable.
    pub async fn last_rule_change(&self) -> Result<Index, RpcError> {
        self.replica.barrier().await?;
        Ok(self.machine.current().ok_or(RpcError::NotReady)?.0.last_rule_change)
    }

    /// Takes over a later copy of the catalog. See [`Command::Adopt`].
    pub async fn adopt(&self, later: Catalog, start: ColdStart) -> Result<(), RpcError> {
        self.replica.propose::<()>(Command::Adopt((later.into(), start))).await.map(drop)
    }

    /// Returns the keys that this replica's unapplied entries would revoke. Without a majority it
    /// cannot learn that they are committed, though their writers may have been told so.
    pub async fn unapplied_revocations(&self) -> Result<Vec<KeyHash>, Error> {
        let commands = self.replica.raft.unapplied().await?;
        let Ok(mut catalog) = self.catalog().map(Arc::unwrap_or_clone) else {
            return Ok(Vec::new());
        };
        let mut revoked = Vec::new();
        for command in commands {
            if let Command::Edit { expected, edits } = codec::decode(&command)? {
                let changes = edit::apply(&mut catalog, expected, edits).unwrap_or_default();
                revoked.extend(changes.iter().flat_map(Change::revoked_keys));
            }
        }
        Ok(revoked)
    }

    /// Returns the registry as of `applied` or later.
    pub fn registry(&self, applied: Index) -> Result<Arc<Registry>, RpcError> {
        let current = self.machine.current().filter(|(summary, _)| summary.last_change >= applied);
        Ok(current.ok_or(RpcError::NotReady)?.1.backed_up.registry.clone())
    }

    /// Reads the newest audit entries whose numbers are below `before`. It blocks.
    pub fn audit_entries(&self, before: u64) -> Result<Vec<(u64, AuditEntry)>, ReadError> {
        Ok(audit::read(&self.machine.state, before)?)
    }

    pub async fn set_rules(
        &self,
        changes: Vec<RuleChange>,
        by: Option<Signature>,
    ) -> Result<Result<RuleCounts, TooManyRules>, RpcError> {
        self.replica.leading()?;
        let (term, counts) = self.replica.propose(Command::SetRules(changes, by)).await?;
        self.replica.wait_for_leases(term).await?;
        Ok(counts)
    }

    /// Reads rules as of `applied` or later, unless the replica is deleted meanwhile. It blocks.
    pub fn rules(
        &self,
        applied: Index,
        after: Option<&Pattern>,
        limit: usize,
    ) -> Result<RulePage, ReadError> {
        let current = self.machine.current().filter(|(summary, _)| summary.last_change >= applied);
        let (summary, _) = current.ok_or(RpcError::NotReady)?;
        let rules = rules::read(&self.machine.state, after, limit)?;
        Ok(RulePage { rules, total: summary.rules })
    }

    pub async fn renew(
        &self,
        router: RouterId,
        feed_index: Option<Index>,
        connection: &Connection,
    ) -> Result<Renewal, RpcError> {
        let (mut catch_up, leased) = self.replica.renew(router, feed_index, connection).await?;
        if let CatchUp::Restart { feed_index, catalog } = &mut catch_up {
            let (summary, current) = self.machine.current().ok_or(RpcError::NotReady)?;
            *feed_index = summary.last_change;
            *catalog = Some(Box::new(Arc::unwrap_or_clone(current)));
        }
        Ok(Renewal { catch_up, interval: Interval::RING, leased })
    }
}

/// Returns the lowest cluster version at which `edit` may be proposed.
pub(crate) fn required_version(edit: &Edit) -> Format {
    if matches!(edit, Edit::Upgrade { .. }) { Format::FIRST } else { codec::format_of(edit) }
}

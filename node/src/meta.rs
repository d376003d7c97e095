//! The meta group: the catalog, and the ID blocks granted from it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use terse_model::{
    Block, Catalog, GroupId, Index, Interval, Length, Node, RouterId,
    lease::Change,
    message::{CatchUp, Refusal, Renewal},
};
use terse_raft::{Batch, Committed, Error, Host, ReplicaId, Reply, Span, State, blocking};
use terse_wire::{Connection, codec, planted};

use crate::{keys, publisher::Publisher, replica::Replica};

const GROUP: terse_raft::GroupId = terse_raft::GroupId(GroupId::META.0);

/// Each replies with an `Option<Block>`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// A retry grants another block. The first is wasted, which is harmless.
    Grant {
        length: Length,
        size: u64,
    },
    Announce(Node),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub last_change: Index,
}

struct Machine {
    state: State,
    publisher: Arc<Publisher>,
    current: Mutex<(Summary, Arc<Catalog>)>,
}

fn load(state: &State) -> Result<(Summary, Arc<Catalog>), Error> {
    let catalog = state.get(keys::CATALOG)?.ok_or(Error::Damaged("the catalog is gone"))?;
    Ok((state.summary(GROUP)?.1, catalog))
}

fn execute(catalog: &mut Catalog, command: Command) -> (Option<Block>, Option<Change>) {
    match command {
        Command::Grant { length, size } => {
            let block = catalog.counters.grant(length, size);
            (block, block.map(|block| Change::Granted { length, next: block.end }))
        }
        Command::Announce(node) => {
            (None, catalog.directory.update_node(&node).then_some(Change::Announced(node)))
        }
    }
}

impl terse_raft::Machine for Machine {
    fn apply(&self, commands: Vec<Committed>, mut batch: Batch<'_>) -> Result<Vec<Reply>, Error> {
        let (mut summary, mut catalog) = self.current.lock().clone();
        let (mut replies, mut changes) = (Vec::<Reply>::new(), Vec::new());
        for Committed { index, command } in commands {
            let (block, change) = execute(Arc::make_mut(&mut catalog), codec::decode(&command)?);
            replies.push(Box::new(block));
            changes.extend(change.map(|change| (Index(index), change)));
        }
        if let Some((index, _)) = changes.last() {
            summary.last_change = *index;
            batch.put(keys::CATALOG.to_vec(), &catalog);
        }
        batch.commit(&summary)?;
        *self.current.lock() = (summary, catalog);
        changes.into_iter().for_each(|(index, change)| self.publisher.publish(index, vec![change]));
        Ok(replies)
    }

    fn spans(&self, _: &[u8]) -> Result<Vec<Span>, Error> {
        Ok(keys::meta_spans())
    }

    fn install(&self, replace: &dyn Fn() -> Result<(), Error>) -> Result<(), Error> {
        replace()?;
        let (summary, catalog) = load(&self.state)?;
        *self.current.lock() = (summary, catalog);
        self.publisher.restart(summary.last_change);
        Ok(())
    }
}

/// This node's replica of the meta group.
pub(crate) struct Meta {
    pub replica: Replica,
    machine: Arc<Machine>,
}

impl Meta {
    pub async fn start(host: &Host, state: State, id: ReplicaId) -> Result<Self, Error> {
        let machine = blocking(move || {
            let current = load(&state)?;
            let publisher = Arc::new(Publisher::new(GroupId::META, current.0.last_change));
            Ok(Arc::new(Machine { state, publisher, current: Mutex::new(current) }))
        });
        let machine = machine.await?;
        let group = host.start(GROUP, id, machine.clone()).await?;
        Ok(Self { replica: Replica { group, publisher: machine.publisher.clone() }, machine })
    }

    /// As far as this replica has applied.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.machine.current.lock().1.clone()
    }

    /// Waits for leases, since a router that did not know of the block would deny its codes.
    pub async fn grant(&self, length: Length, size: u64) -> Result<Option<Block>, Refusal> {
        if planted::is_on("grant-before-commit") {
            self.replica.leading()?;
            let block = self.catalog().counters.clone().grant(length, size);
            let commit = self.replica.propose::<Option<Block>>(Command::Grant { length, size });
            tokio::time::timeout(std::time::Duration::from_millis(50), commit).await.ok();
            return Ok(block);
        }
        let (term, block) = self.replica.propose(Command::Grant { length, size }).await?;
        self.replica.settle(term).await?;
        Ok(block)
    }

    pub async fn announce(&self, node: Node) -> Result<(), Refusal> {
        self.replica.propose::<Option<Block>>(Command::Announce(node)).await.map(drop)
    }

    pub async fn renew(
        &self,
        router: RouterId,
        position: Option<Index>,
        contact: &Connection,
    ) -> Result<Renewal, Refusal> {
        let (mut catch_up, leased) = self.replica.renew(router, position, contact).await?;
        if let CatchUp::Restart { position, catalog } = &mut catch_up {
            let (summary, current) = self.machine.current.lock().clone();
            *position = summary.last_change;
            *catalog = Some(Box::new(Arc::unwrap_or_clone(current)));
        }
        Ok(Renewal { catch_up, interval: Interval::RING, leased })
    }
}

//! Where the other nodes are.
//!
//! The meta group holds the addresses, but cannot work until its own members have found each
//! other. So every node stores what it last heard, and also takes a node's own word from the
//! `--join` addresses. That way a whole cluster can come back on new addresses.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use terse_model::{
    Catalog, Node, NodeId,
    message::{Refusal, Request},
};
use terse_raft::{Error, Host, State, blocking};
use terse_wire::{Lane, codec};
use tokio::time::sleep;

use crate::{
    admin::protocol::{self, Hello, ask},
    keys,
    member::Member,
    server::Settings,
};

/// How often to look for news while all is well, and while some group has no leader or the meta
/// group has an old address for this node. Hurry starts from the shortest pause, and slows down.
const CALM: Duration = Duration::from_secs(3);
const HURRIED: Duration = Duration::from_millis(50);

pub(crate) struct Roster {
    own: Node,
    catalog: Mutex<Arc<Catalog>>,
    state: State,
    host: Arc<Host>,
}

impl Roster {
    pub async fn load(
        id: NodeId,
        state: State,
        host: Arc<Host>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let stored = state.clone();
        let catalog = blocking(move || stored.get::<Catalog>(keys::ROSTER)).await?;
        let catalog = catalog.ok_or(Error::Damaged("the list of nodes is gone"))?;
        let former = catalog.directory.node(id).ok_or(Error::Damaged("the node is not listed"))?;
        let mut own = Node {
            address: settings.advertise.clone(),
            zone: settings.zone.clone(),
            ..former.clone()
        };
        own.revision += u64::from(own != *former);
        catalog.directory.nodes.iter().for_each(|node| host.set_address(node.id.0, &node.address));
        let roster = Self { own, catalog: Mutex::new(Arc::new(catalog)), state, host };
        roster.learn(std::slice::from_ref(&roster.own)).await?;
        Ok(roster)
    }

    pub fn own(&self) -> &Node {
        &self.own
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    /// Only one task calls this.
    async fn learn(&self, nodes: &[Node]) -> Result<(), Error> {
        let mut catalog = Arc::unwrap_or_clone(self.catalog());
        let news: Vec<_> =
            nodes.iter().filter(|node| catalog.directory.update_node(node)).collect();
        if news.is_empty() {
            return Ok(());
        }
        let (state, record) =
            (self.state.clone(), (keys::ROSTER.to_vec(), codec::encode(&catalog)));
        blocking(move || state.store(vec![record], vec![])).await?;
        *self.catalog.lock() = Arc::new(catalog);
        news.into_iter().for_each(|node| self.host.set_address(node.id.0, &node.address));
        Ok(())
    }
}

/// Runs for as long as the node does.
pub(crate) async fn keep_current(member: Arc<Member>, join: Vec<String>) -> Result<(), Error> {
    let roster = &member.roster;
    let mut announced = roster.own.revision == 0;
    let mut pause = HURRIED;
    loop {
        let leaderless =
            member.replicas().any(|(_, replica)| replica.group.status().leader.is_none());
        if leaderless || !announced {
            let hello = |address| {
                ask::<Hello>(
                    &member.credentials,
                    address,
                    Some(member.cluster),
                    Lane::Admin,
                    &protocol::Request::Hello,
                )
            };
            let answers = join_all(join.iter().map(|address| hello(address))).await;
            let nodes: Vec<_> = answers.into_iter().filter_map(|hello| hello.ok()?.node).collect();
            roster.learn(&nodes).await?;
        }
        let catalog = match &member.meta {
            Some(meta) => Some(meta.catalog()),
            None => ask_meta(&member, Request::Catalog, |catalog| catalog).await,
        };
        if let Some(catalog) = catalog {
            roster.learn(&catalog.directory.nodes).await?;
        }
        if !announced {
            let request = Request::Announce(roster.own.clone());
            announced = ask_meta(&member, request, Result::<(), Refusal>::ok).await.is_some();
        }
        let hurried = leaderless || !announced;
        sleep(if hurried { pause } else { CALM }).await;
        pause = if hurried { CALM.min(pause * 3 / 2) } else { HURRIED };
    }
}

/// Asks the meta group's nodes in turn, until `accept` takes an answer.
async fn ask_meta<A: serde::de::DeserializeOwned, T>(
    member: &Member,
    request: Request,
    accept: impl Fn(A) -> Option<T>,
) -> Option<T> {
    let catalog = member.roster.catalog();
    for id in &catalog.directory.meta {
        let address = &catalog.directory.node(*id)?.address;
        let answer =
            ask(&member.credentials, address, Some(member.cluster), Lane::Service, &request);
        if let Some(accepted) = answer.await.ok().and_then(&accept) {
            return Some(accepted);
        }
    }
    None
}

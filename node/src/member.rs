//! A node that belongs to a cluster: its replicas, and what it knows of the other nodes.

use std::{collections::BTreeMap, sync::Arc};

use terse_model::{GroupId, NodeId};
use terse_raft::{Error, Host, Storage, blocking};
use terse_wire::{ClusterId, Credentials};

use crate::{
    admin::protocol::{GroupReport, Report},
    meta::Meta,
    range::{Range, Turns},
    replica::Replica,
    roster::Roster,
    server::Settings,
};

pub(crate) struct Member {
    pub id: NodeId,
    pub cluster: ClusterId,
    pub credentials: Credentials,
    pub storage: Storage,
    pub host: Arc<Host>,
    pub roster: Roster,
    pub meta: Option<Meta>,
    pub ranges: BTreeMap<GroupId, Range>,
}

impl Member {
    pub async fn start(
        id: NodeId,
        cluster: ClusterId,
        storage: Storage,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let credentials = settings.credentials.clone();
        let host =
            Arc::new(Host::new(storage.clone(), credentials.clone(), cluster, settings.log_size));
        let roster = Roster::load(id, storage.state.clone(), host.clone(), settings).await?;
        let (mut meta, mut ranges) = (None, BTreeMap::new());
        let (state, turns) = (storage.state.clone(), Turns::default());
        for (group, replica) in blocking(move || state.replicas()).await? {
            let state = storage.state.clone();
            match GroupId(group.0) {
                GroupId::META => meta = Some(Meta::start(&host, state, replica).await?),
                range => {
                    _ = ranges.insert(
                        range,
                        Range::start(&host, state, range, replica, turns.clone()).await?,
                    )
                }
            }
        }
        Ok(Self { id, cluster, credentials, storage, host, roster, meta, ranges })
    }

    pub fn replica(&self, group: GroupId) -> Option<&Replica> {
        match group {
            GroupId::META => self.meta.as_ref().map(|meta| &meta.replica),
            range => self.ranges.get(&range).map(|range| &range.replica),
        }
    }

    pub fn replicas(&self) -> impl Iterator<Item = (GroupId, &Replica)> {
        let meta = self.meta.iter().map(|meta| (GroupId::META, &meta.replica));
        meta.chain(self.ranges.iter().map(|(id, range)| (*id, &range.replica)))
    }

    pub fn report(&self) -> Report {
        let group = |(id, replica): (GroupId, &Replica)| {
            let status = replica.group.status();
            GroupReport {
                id,
                leads: status.leader == Some(replica.group.replica()),
                in_step: status.in_step.iter().map(|replica| NodeId(replica.node)).collect(),
                links: self.ranges.get(&id).map_or(0, |range| range.machine.summary().links),
            }
        };
        Report {
            node: self.id,
            bytes: self.storage.state_bytes(),
            groups: self.replicas().map(group).collect(),
        }
    }
}

//! A node that belongs to a cluster: its replicas, and what it knows of the other nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use terse_model::{Catalog, Epoch, GroupId, Interval, NodeId, Position, message::Refusal};
use terse_raft::{Host, Storage};
use terse_wire::ClusterId;
use tokio::sync::Notify;

use crate::{
    Error,
    admin::Contact,
    ids,
    meta::Meta,
    range::{Range, Summary},
    replica::Replica,
    report::{GroupReport, Members, Report},
    roster::Roster,
    server::Settings,
};

pub(crate) struct Member {
    pub id: NodeId,
    pub cluster: ClusterId,
    pub settings: Arc<Settings>,
    pub storage: Storage,
    pub host: Arc<Host>,
    pub roster: Roster,
    /// Only [`Tenancy`](crate::tenancy::Tenancy) changes these two.
    pub meta: RwLock<Option<Arc<Meta>>>,
    pub ranges: RwLock<BTreeMap<GroupId, Arc<Range>>>,
    /// The replicas here may no longer be those that the directory wants.
    pub unsettled: Arc<Notify>,
    /// While this node leads the meta group, the nodes that do not answer it.
    pub silent: Mutex<BTreeSet<NodeId>>,
}

impl Member {
    /// Its replicas are yet to be started.
    pub async fn open(
        (cluster, id): (ClusterId, NodeId),
        storage: Storage,
        settings: Arc<Settings>,
    ) -> Result<Self, Error> {
        let credentials = settings.credentials.clone();
        let host =
            Arc::new(Host::open(storage.clone(), credentials, cluster, settings.limits).await?);
        let roster = Roster::load(id, storage.state.clone(), host.clone(), &settings).await?;
        let (meta, ranges, unsettled, silent) = Default::default();
        Ok(Self { id, cluster, settings, storage, host, roster, meta, ranges, unsettled, silent })
    }

    pub fn meta(&self) -> Result<Arc<Meta>, Refusal> {
        self.meta.read().clone().ok_or(Refusal::NoReplica)
    }

    pub fn range(&self, id: GroupId) -> Result<Arc<Range>, Refusal> {
        self.ranges.read().get(&id).cloned().ok_or(Refusal::NoReplica)
    }

    pub fn replica(&self, group: GroupId) -> Result<Replica, Refusal> {
        Ok(match group {
            GroupId::META => self.meta()?.replica.clone(),
            range => self.range(range)?.replica.clone(),
        })
    }

    pub fn replicas(&self) -> Vec<(GroupId, Replica)> {
        let meta = self.meta().map(|meta| (GroupId::META, meta.replica.clone()));
        let ranges = self.ranges.read();
        meta.into_iter().chain(ranges.iter().map(|(id, r)| (*id, r.replica.clone()))).collect()
    }

    /// The newest that this node has, without asking anybody.
    pub fn catalog(&self) -> Catalog {
        let mut catalog = Arc::unwrap_or_clone(self.roster.catalog());
        if let Ok(applied) = self.meta().and_then(|meta| meta.catalog()) {
            catalog.absorb(Arc::unwrap_or_clone(applied));
        }
        catalog
    }

    pub fn contact(&self) -> Contact {
        let Settings { credentials, join, .. } = &*self.settings;
        Contact::new(credentials.clone(), self.cluster, join, self.catalog())
    }

    /// Stores what is news in `catalog`, and has the replicas follow it.
    pub async fn learn(&self, catalog: Catalog) -> Result<(), terse_raft::Error> {
        if self.roster.learn(catalog).await? {
            self.unsettled.notify_one();
        }
        Ok(())
    }

    /// The range that owns `position`, as the replica here knows it.
    pub fn locate(&self, position: Position) -> Result<terse_model::Range, Refusal> {
        let describe = |(id, range): (&GroupId, &Arc<Range>)| {
            let interval = range.machine.summary().interval;
            (interval.contains(position) && !range.machine.is_empty()).then(|| {
                let (group, epoch) = (&range.replica.group, Epoch::default());
                let voters = Members::from(group.membership().1).all_voters();
                let mut replicas = Vec::from_iter(voters);
                let leader = group.status().leader.map(ids::seat);
                replicas.sort_by_key(|seat| Some(*seat) != leader);
                terse_model::Range { id: *id, interval, epoch, replicas }
            })
        };
        self.ranges.read().iter().find_map(describe).ok_or(Refusal::NoReplica)
    }

    pub fn report(&self) -> Report {
        let meta = self.meta().map(|meta| {
            let summary = meta.catalog().ok().map(|_| Summary::empty(Interval::RING));
            report(GroupId::META, &meta.replica, summary)
        });
        let ranges = self.ranges.read();
        let ranges = ranges.iter().map(|(id, range)| {
            let summary = (!range.machine.is_empty()).then(|| range.machine.summary());
            report(*id, &range.replica, summary)
        });
        Report {
            node: self.id,
            epoch: self.roster.catalog().directory.epoch,
            stored_bytes: self.storage.state_bytes(),
            space: self.storage.space(),
            wishes: self.settings.wishes,
            groups: meta.into_iter().chain(ranges).collect(),
        }
    }
}

fn report(id: GroupId, replica: &Replica, summary: Option<Summary>) -> GroupReport {
    let (status, (members_since, members)) = (replica.group.status(), replica.group.membership());
    GroupReport {
        id,
        seat: replica.seat(),
        interval: summary.map(|summary| summary.interval),
        leads: status.leader == Some(replica.group.replica()),
        in_step: status.in_step.into_iter().map(ids::seat).collect(),
        members: members.into(),
        members_since,
        last_entry: replica.group.last_entry(),
        links: summary.map_or(0, |summary| summary.links),
        bytes: summary.map_or(0, |summary| summary.bytes),
    }
}

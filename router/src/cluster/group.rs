//! One Raft group: its lease, and who is thought to lead it.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use terse_model::{GroupId, Interval, Moment, NodeId, lease::Holder};
use tokio::{sync::Notify, time::timeout};

use crate::clock;

pub(crate) struct Group {
    pub id: GroupId,
    pub holder: Holder,
    pub replicas: Vec<NodeId>,
    leader: AtomicU32,
    /// When renewals began to fail, or `u64::MAX`.
    failing_since: AtomicU64,
    /// The feed has a gap, so the next renewal should not wait its turn.
    pub(super) urgent: AtomicBool,
    renewed: Notify,
}

impl Group {
    pub(super) fn new(id: GroupId, interval: Interval, replicas: Vec<NodeId>) -> Self {
        Self {
            id,
            holder: Holder::new(interval),
            leader: AtomicU32::new(replicas.first().map_or(0, |node| node.0)),
            replicas,
            failing_since: AtomicU64::new(u64::MAX),
            urgent: AtomicBool::new(false),
            renewed: Notify::new(),
        }
    }

    pub fn is_leased(&self, now: Moment) -> bool {
        now < self.holder.leased_until()
    }

    /// A guess, which every refusal improves.
    pub fn leader(&self) -> NodeId {
        NodeId(self.leader.load(Relaxed))
    }

    /// Every replica once, the leader first. Reading each range from one node keeps its blocks in
    /// one cache, and leaders are spread evenly.
    pub fn replicas_from_leader(&self) -> impl Iterator<Item = NodeId> {
        let leader = self.leader();
        let first = self.replicas.iter().position(|node| *node == leader).unwrap_or(0);
        self.replicas[first..].iter().chain(&self.replicas[..first]).copied()
    }

    pub(super) fn look_elsewhere(&self, refused_by: NodeId, named: Option<NodeId>) {
        let named = named.filter(|node| *node != refused_by && self.replicas.contains(node));
        if let Some(next) = named.or_else(|| self.replicas_from_leader().nth(1)) {
            // If another caller has found better since, that stands.
            self.leader.compare_exchange(refused_by.0, next.0, Relaxed, Relaxed).ok();
        }
    }

    pub(super) fn note_renewed(&self) {
        self.failing_since.store(u64::MAX, Relaxed);
        self.renewed.notify_waiters();
    }

    pub(super) fn note_failed(&self, now: Moment) {
        self.failing_since.fetch_min(now.0, Relaxed);
    }

    /// Returns once there is a lease, or `patience` after now or after renewals began to fail,
    /// whichever is sooner. So an outage makes only its first callers wait.
    pub async fn wait_for_lease(&self, patience: Duration) {
        let end = clock::now().min(Moment(self.failing_since.load(Relaxed))) + patience;
        loop {
            let renewed = self.renewed.notified();
            let now = clock::now();
            if self.is_leased(now) || now >= end {
                return;
            }
            timeout(end.since(now), renewed).await.ok();
        }
    }
}

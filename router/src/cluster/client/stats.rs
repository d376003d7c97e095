//! Reads click statistics from the nodes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use terse_model::{MonotonicTime, NodeId};
use terse_protocol::{
    clicks::{StatsReply, StatsRequest, Subject},
    message::{Request, RpcError},
};

use crate::{
    clock,
    cluster::{ClusterClient, Group, READ_TIMEOUT, UnavailableReason},
};

/// The limits for all totals and for each replica. Links are useful even without their totals.
const TOTALS_TIMEOUT: Duration = Duration::from_millis(1500);
const REPLICA_TIMEOUT: Duration = Duration::from_millis(750);

/// A subject's index among those that were asked for, and its range.
type Wanted = (usize, Arc<Group>);

impl ClusterClient {
    /// Reads a subject's statistics, which include every batch confirmed before the call.
    pub async fn read_stats(
        &self,
        stats_request: StatsRequest,
    ) -> Result<StatsReply, UnavailableReason> {
        let request = |range| Request::Stats { range, stats_request: stats_request.clone() };
        self.ask_owner(stats_request.subject.position(), request, clock::now() + READ_TIMEOUT).await
    }

    /// Returns each subject's all-time clicks. Any replica may answer, so a total may lag briefly.
    pub async fn totals(&self, subjects: Vec<Subject>) -> Vec<Result<u64, UnavailableReason>> {
        let mut totals = vec![Err(UnavailableReason::NoLeader); subjects.len()];
        let deadline = clock::now() + TOTALS_TIMEOUT;
        for round in 0.. {
            let mut by_node = BTreeMap::<_, Vec<Wanted>>::new();
            for index in (0..totals.len()).filter(|index| totals[*index].is_err()) {
                let range = self.cluster().ranges.get(subjects[index].position());
                let replicas = range.replicas_from_leader();
                by_node.entry(replicas[round % replicas.len()]).or_default().push((index, range));
            }
            let Some((_, range)) = by_node.values().flatten().next() else { break };
            if round >= range.replica_count()
                && self.nodes.pause_before_retry(range, false, deadline).await.is_err()
            {
                break;
            }
            let ask = |(node, wanted)| self.totals_from(node, wanted, &subjects, deadline);
            for (index, total) in join_all(by_node.into_iter().map(ask)).await.into_iter().flatten()
            {
                totals[index] = Ok(total);
            }
        }
        totals
    }

    /// Asks one node, and returns the totals that it has, each with its subject's index.
    async fn totals_from(
        &self,
        node: NodeId,
        wanted: Vec<Wanted>,
        subjects: &[Subject],
        deadline: MonotonicTime,
    ) -> Vec<(usize, u64)> {
        let named = wanted.iter().map(|(index, range)| (range.id, subjects[*index].clone()));
        let request = Request::Totals(named.collect());
        let max_wait = deadline.since(clock::now()).min(REPLICA_TIMEOUT);
        let replies: Vec<Result<u64, RpcError>> =
            self.nodes.call(node, &request, max_wait).await.unwrap_or_default();
        let take = |((index, range), reply): (Wanted, Result<u64, RpcError>)| {
            if reply == Err(RpcError::NotOwned) {
                self.cluster().suspect_split(&range, subjects[index].position());
            }
            Some((index, reply.ok()?))
        };
        wanted.into_iter().zip(replies).filter_map(take).collect()
    }
}

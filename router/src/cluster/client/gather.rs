//! Lists from all ranges by scatter-gather: asks each leader, in one call per node, until the
//! replies cover the whole ring. A range scan instead asks one range after another.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use terse_model::{Interval, NodeId, OwnerId, Position};
use terse_protocol::{
    Cursor, Item, ListPart, Merge, Query, RangeScan,
    message::{Request, RpcError},
};

use super::ClusterClient;
use crate::{
    clock,
    cluster::{Group, OPERATION_TIMEOUT, UnavailableReason},
};

/// One node's time for its read barriers, its queue, its index walk and a wait for leases.
const NODE_TIMEOUT: Duration = Duration::from_secs(4);

/// Returns how many of a page's links to request from a node that leads `width` of the ring.
/// Requesting the whole page from each node would multiply the reads. Links created one by one fall
/// on nodes at random, so the expected share plus two standard deviations nearly always suffices. A
/// batch's links lie together, so each `earlier` round that fell short multiplies it.
fn share(limit: usize, width: u128, earlier: usize) -> usize {
    const GROWTH: f64 = 4.0;
    let part = (width as f64 / Interval::RING.width() as f64).min(1.0);
    let mean = limit as f64 * part;
    let likely = (mean + 2.0 * (mean * (1.0 - part)).sqrt()).ceil();
    ((likely * GROWTH.powf(earlier as f64)) as usize).clamp(1, limit.max(1))
}

impl ClusterClient {
    /// Returns up to `limit` items. It sees every write that was acknowledged before the call.
    pub async fn gather(
        &self,
        query: &Query,
        after: Option<Cursor>,
        limit: usize,
        wait_for_leases: bool,
        earlier_rounds: usize,
    ) -> Result<(Vec<Item>, Option<Cursor>), UnavailableReason> {
        let (mut merge, deadline) = (Merge::default(), clock::now() + OPERATION_TIMEOUT);
        let mut wanted = self.cluster().ranges.all().to_vec();
        loop {
            let mut by_leader = BTreeMap::<_, Vec<_>>::new();
            wanted
                .iter()
                .for_each(|range| by_leader.entry(range.leader()).or_default().push(range.clone()));
            let ask = |(node, ranges): (_, Vec<Arc<Group>>)| {
                let (ids, query) = (ranges.iter().map(|range| range.id).collect(), query.clone());
                let width = ranges.iter().map(|range| range.lease.interval().width()).sum();
                let limit = match query {
                    Query::Links(_) | Query::Deleted(_) => share(limit, width, earlier_rounds),
                    Query::AuxRecords(_) | Query::RangeScan(_) | Query::LinkCounts(_) => limit,
                };
                let (after, limit) = (after.clone(), limit as u32);
                let request = Request::List { ranges: ids, query, after, limit, wait_for_leases };
                self.gather_from(node, ranges, request)
            };
            for part in join_all(by_leader.into_iter().map(ask)).await {
                merge.add(part?);
            }
            let gaps = merge.gaps();
            let Some(gap) = gaps.first() else { return Ok(merge.finish(limit)) };
            let map = &self.cluster().ranges;
            self.nodes.pause_before_retry(&map.get(gap.first), true, deadline).await?;
            wanted = map.all().to_vec();
            wanted.retain(|range| gaps.iter().any(|gap| gap.contains(range.first)));
            // The child of a split may still be unknown. Asking its parent then reveals it.
            wanted.extend(gaps.iter().map(|gap| map.get(gap.first)));
            wanted.sort_by_key(|range| range.id);
            wanted.dedup_by_key(|range| range.id);
        }
    }

    /// Returns how many links each of these owners has.
    pub async fn link_counts(&self, owners: Vec<OwnerId>) -> Result<Vec<u64>, UnavailableReason> {
        let query = Query::LinkCounts(owners.clone());
        let mut sums = BTreeMap::<_, i64>::new();
        for item in self.gather(&query, None, u32::MAX as usize, false, 0).await?.0 {
            if let Item::LinkCount((_, owner, count)) = item {
                *sums.entry(owner).or_default() += count;
            }
        }
        let count = |owner| sums.get(owner).map_or(0, |sum| u64::try_from(*sum).unwrap_or(0));
        Ok(owners.iter().map(count).collect())
    }

    /// Returns up to `limit` links of the range in which `after` lies, and where the scan goes on.
    /// It sees every write that was acknowledged before the call.
    pub async fn scan(
        &self,
        scan: RangeScan,
        after: Cursor,
        limit: usize,
    ) -> Result<(Vec<Item>, Option<Cursor>), UnavailableReason> {
        let (start, last) = (after.position(), scan.last);
        let deadline = clock::now() + OPERATION_TIMEOUT;
        loop {
            let range = self.cluster().ranges.get(start);
            let request = Request::List {
                ranges: vec![range.id],
                query: Query::RangeScan(scan.clone()),
                after: Some(after.clone()),
                limit: limit as u32,
                wait_for_leases: false,
            };
            let part = self.gather_from(range.leader(), vec![range.clone()], request).await?;
            if let Some((_, held)) = part.covered.iter().find(|(_, held)| held.contains(start)) {
                // If the range split during the scan, its horizon may lie in the other half.
                let horizon = part.horizon.filter(|horizon| held.contains(horizon.position()));
                let next_range =
                    || (held.last < last).then(|| Cursor::before(Position(held.last.0 + 1)));
                let items = part.items.into_iter().map(|(_, item)| item).collect();
                return Ok((items, horizon.or_else(next_range)));
            }
            self.cluster().suspect_split(&range, start);
            self.nodes.pause_before_retry(&range, true, deadline).await?;
        }
    }

    /// Asks one node for its ranges' part. A node that does not answer has covered nothing.
    async fn gather_from(
        &self,
        node: NodeId,
        ranges: Vec<Arc<Group>>,
        request: Request,
    ) -> Result<ListPart, UnavailableReason> {
        let part: ListPart = match self.nodes.call(node, &request, NODE_TIMEOUT).await {
            Ok(Err(RpcError::Busy)) => return Err(UnavailableReason::Overloaded),
            Ok(Ok(part)) => part,
            _ => ListPart::default(),
        };
        for range in ranges {
            match part.covered.iter().find(|(id, _)| *id == range.id) {
                Some((_, held)) => {
                    if let Some(beyond) = held.last.0.checked_add(1) {
                        self.cluster().suspect_split(&range, Position(beyond));
                    }
                }
                None => {
                    let error = part.refused.iter().find(|(id, _)| *id == range.id);
                    self.cluster().guess_next_leader(&range, node, error.map(|(_, why)| *why));
                }
            }
        }
        Ok(part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_nodes_are_each_asked_for_less() {
        let of_one_in = |nodes: u128| share(50, Interval::RING.width() / nodes, 0);
        assert_eq!([1, 3, 60, 10_000].map(of_one_in), [50, 24, 3, 1]);
    }

    #[test]
    fn a_page_that_lies_on_one_node_takes_few_rounds() {
        let rounds = |(nodes, mut left): (u128, usize)| {
            let asks = |round: &usize| {
                left -= share(left, Interval::RING.width() / nodes, *round);
                left == 0
            };
            1 + (0..).find(asks).unwrap()
        };
        assert_eq!([(3, 50), (3, 1000), (60, 50), (60, 1000)].map(rounds), [2, 2, 3, 4]);
    }
}

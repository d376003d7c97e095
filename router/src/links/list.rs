//! Lists: each range's leader is asked, in one call a node, until the answers cover the ring.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use terse_model::{
    Cursor, Gathered, Interval, Item, Merge, NodeId, Position, Query, Role, Selection,
    message::{Refusal, Request},
};

use super::{Caller, LinkError, PATIENCE, Stored};
use crate::{
    clock,
    cluster::{Cause, Group},
    worker::Session,
};

/// For one node's barriers and its budget of reads.
const NODE_PATIENCE: Duration = Duration::from_secs(3);

/// A search that has found too little after this long returns what it has, with a cursor.
const SEARCH_TIME: Duration = Duration::from_millis(500);

/// Of the text in one page, give or take a round.
const PAGE_BYTES: usize = 2 << 20;

impl Caller<'_> {
    /// Narrows a selection to what the caller may see.
    pub(super) fn confine(&self, selection: Selection) -> Result<Selection, LinkError> {
        match selection.owner {
            _ if self.role == Role::Admin => Ok(selection),
            Some(other) if other != self.owner => {
                Err(LinkError::Forbidden("only an admin may name another owner"))
            }
            _ => Ok(Selection { owner: Some(self.owner), ..selection }),
        }
    }
}

impl Session {
    /// Newest first. A page may be short, or empty, and yet have a cursor.
    pub async fn list(
        &self,
        caller: Caller<'_>,
        selection: Selection,
        mut after: Option<Cursor>,
        limit: usize,
    ) -> Result<(Vec<Stored>, Option<Cursor>), LinkError> {
        let (query, end) = (Query::Links(caller.confine(selection)?), clock::now() + SEARCH_TIME);
        let mut links = Vec::<Stored>::new();
        loop {
            let items;
            (items, after) = self.gather(&query, after, limit - links.len()).await?;
            links.extend(items.into_iter().filter_map(|item| match item {
                Item::Record(key, record) => Stored::of(key, Some(record)).ok(),
                _ => None,
            }));
            let bytes: usize = links.iter().map(|stored| stored.link.weight()).sum();
            if after.is_none() || links.len() >= limit || bytes >= PAGE_BYTES || clock::now() >= end
            {
                return Ok((links, after));
            }
        }
    }

    /// Up to `limit` items, with all that were acknowledged before the call.
    pub async fn gather(
        &self,
        query: &Query,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<(Vec<Item>, Option<Cursor>), Cause> {
        let (mut merge, deadline) = (Merge::default(), clock::now() + PATIENCE);
        let mut wanted = self.cluster().ranges.all().to_vec();
        loop {
            let mut by_leader = BTreeMap::<_, Vec<_>>::new();
            wanted
                .iter()
                .for_each(|range| by_leader.entry(range.leader()).or_default().push(range.clone()));
            let ask = |(node, ranges)| self.gather_from(node, ranges, query, &after, limit);
            for part in join_all(by_leader.into_iter().map(ask)).await {
                merge.add(part?);
            }
            wanted = self.ranges_of(&merge.gaps());
            let Some(missing) = wanted.first() else { return Ok(merge.finish(limit)) };
            self.nodes.wait_for_election(missing, true, deadline).await?;
        }
    }

    fn ranges_of(&self, gaps: &[Interval]) -> Vec<Arc<Group>> {
        let map = &self.cluster().ranges;
        let is_wanted = |range: &&Arc<Group>| {
            gaps.iter().any(|gap| gap.contains(range.first) || !map.has_moved(gap.first, range))
        };
        map.all().iter().filter(is_wanted).cloned().collect()
    }

    /// A node that does not answer has covered nothing.
    async fn gather_from(
        &self,
        node: NodeId,
        ranges: Vec<Arc<Group>>,
        query: &Query,
        after: &Option<Cursor>,
        limit: usize,
    ) -> Result<Gathered, Cause> {
        let request = Request::Gather {
            ranges: ranges.iter().map(|range| range.id).collect(),
            query: query.clone(),
            after: after.clone(),
            limit: limit as u32,
        };
        let call = async { self.nodes.peer(node)?.call(&request, NODE_PATIENCE).await };
        let part: Gathered = match call.await {
            Ok(Err(Refusal::Busy)) => return Err(Cause::Overloaded),
            Ok(Ok(part)) => part,
            _ => Gathered::default(),
        };
        for range in ranges {
            match part.covered.iter().find(|(id, _)| *id == range.id) {
                Some((_, held)) => {
                    if let Some(beyond) = held.last.0.checked_add(1) {
                        self.cluster().note_split(&range, Position(beyond));
                    }
                }
                None => {
                    let refusal = part.refused.iter().find(|(id, _)| *id == range.id);
                    self.cluster().look_elsewhere(&range, node, refusal.map(|(_, why)| *why));
                }
            }
        }
        Ok(part)
    }
}

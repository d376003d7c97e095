//! Lists and searches links, a page at a time.

use std::time::Duration;

use terse_model::DomainId;
use terse_protocol::{Cursor, Item, Query, RangeScan, Selection};

use super::{Links, StoredLink};
use crate::{
    clock,
    cluster::{OPERATION_TIMEOUT, UnavailableReason},
};

/// A search that has found too little after this long returns what it has, with a cursor.
const SEARCH_TIME: Duration = Duration::from_millis(500);

/// The limit on a page's text, which the last round may exceed.
const PAGE_BYTES: usize = 2 << 20;

/// A page is not cut short for time before this many rounds, so that a plain list's pages are full.
const MIN_ROUNDS: usize = 4;

impl Links {
    /// Searches for any link of a domain, which no index lists. Returns `None` if time ran out.
    pub async fn has_links(&self, domain: DomainId) -> Result<Option<bool>, UnavailableReason> {
        let selection = Selection { domain: Some(domain), ..Selection::default() };
        let (mut after, deadline) = (None, clock::now() + OPERATION_TIMEOUT);
        while clock::now() < deadline {
            let links;
            (links, after) = self.page(Query::Links(selection.clone()), after, 1, false).await?;
            if !links.is_empty() || after.is_none() {
                return Ok(Some(!links.is_empty()));
            }
        }
        Ok(None)
    }

    /// Lists links, newest first. A page may be short, or empty, and still have a cursor. With
    /// `wait_for_leases`, it returns only once no router serves a state older than the page.
    pub async fn page(
        &self,
        query: Query,
        mut after: Option<Cursor>,
        limit: usize,
        wait_for_leases: bool,
    ) -> Result<(Vec<StoredLink>, Option<Cursor>), UnavailableReason> {
        let end = clock::now() + SEARCH_TIME;
        let (mut links, mut rounds) = (Vec::<StoredLink>::new(), 0);
        loop {
            let items;
            (items, after) = self
                .client
                .gather(&query, after, limit - links.len(), wait_for_leases, rounds)
                .await?;
            rounds += 1;
            links.extend(items.into_iter().filter_map(stored_link));
            let bytes: usize = links.iter().map(|stored| stored.link.approximate_bytes()).sum();
            if after.is_none()
                || links.len() >= limit
                || bytes >= PAGE_BYTES
                || (rounds >= MIN_ROUNDS && clock::now() >= end)
            {
                return Ok((links, after));
            }
        }
    }

    /// Lists links by position. A page may be short, or empty, and still have a cursor.
    pub async fn scan(
        &self,
        scan: RangeScan,
        after: Cursor,
        limit: usize,
    ) -> Result<(Vec<StoredLink>, Option<Cursor>), UnavailableReason> {
        let (items, next) = self.client.scan(scan, after, limit).await?;
        Ok((items.into_iter().filter_map(stored_link).collect(), next))
    }
}

fn stored_link(item: Item) -> Option<StoredLink> {
    match item {
        Item::Record(key, record) => StoredLink::of(key, Some(record)).ok(),
        _ => None,
    }
}

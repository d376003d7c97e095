//! Clicks: the statistics of a link, an owner or a tag, and the count that each link shows.

use futures_util::future::try_join_all;
use terse_api::{self as api, FieldError, Group, Stats, StatsQuery, TopLink, Window};
use terse_model::{Key, OwnerId, Tag};
use terse_protocol::clicks::{Incarnation, Subject};

use super::{Action, LinkRef, Service, ServiceError};
use crate::{clock, links::StoredLink};

impl Service<'_> {
    pub async fn link_stats(
        &self,
        address: LinkRef<'_>,
        query: &StatsQuery,
    ) -> Result<Stats, ServiceError> {
        self.authorize(Action::ReadLinkStats)?;
        let window = Window::new(query, clock::wall())?;
        let stored = self.find(address).await?;
        let stats_reply =
            self.links.client.read_stats(window.stats_request(stored.subject())).await?;
        let mut stats = window.answer(stats_reply, Some(stored.link.created_at)).0;
        if query.from.is_none() && query.to.is_none() {
            (stats.imported, stats.clicks) =
                (stored.link.options.imported_clicks, stored.with_imported(stats.clicks));
        }
        Ok(stats)
    }

    pub async fn group_stats(
        &self,
        group: &Group,
        query: &StatsQuery,
    ) -> Result<Stats, ServiceError> {
        self.authorize(Action::ReadStats)?;
        let window = Window::new(query, clock::wall())?;
        let owner = group.owner.as_deref().map_or(Ok(self.owner()), |it| self.owner_named(it))?;
        let subject = match group.tag.as_deref().map(Tag::parse) {
            Some(tag) => Subject::Tag(owner, tag.map_err(|error| FieldError::new("tag", error))?),
            None => Subject::Owner(owner),
        };
        let stats_reply = self.links.client.read_stats(window.stats_request(subject)).await?;
        let (mut stats, ranked) = window.answer(stats_reply, None);
        stats.links = Some(self.top_links(owner, &ranked, window.limit).await?);
        Ok(stats)
    }

    /// Returns each subject's clicks, without imported ones, or `None` where they cannot be read.
    pub(super) async fn totals(&self, subjects: Vec<Subject>) -> Vec<Option<u64>> {
        self.links.client.totals(subjects).await.into_iter().map(Result::ok).collect()
    }

    pub(super) async fn clicks(&self, stored: &StoredLink) -> Option<u64> {
        self.totals(vec![stored.subject()]).await.pop().flatten()
    }

    pub(super) fn show(&self, stored: &StoredLink, clicks: Option<u64>) -> api::Link {
        let mut link = self.describe(|it| {
            it.with_authors(
                it.link(&stored.key, &stored.link, stored.visits_left()),
                stored.authors,
            )
        });
        link.clicks = clicks.map(|counted| stored.with_imported(counted));
        link
    }

    /// Returns the first `limit` links that the owner still has. It reads more only if needed.
    async fn top_links(
        &self,
        owner: OwnerId,
        ranked: &[(Key, Incarnation, u64)],
        limit: usize,
    ) -> Result<Vec<TopLink>, ServiceError> {
        let (mut links, (first, rest)) = (Vec::new(), ranked.split_at(limit.min(ranked.len())));
        for part in [first, rest] {
            if links.len() >= limit {
                break;
            }
            let reads: Vec<_> =
                part.iter().map(|(key, ..)| self.find_if_any(key.clone())).collect();
            for ((key, incarnation, clicks), found) in part.iter().zip(try_join_all(reads).await?) {
                // A deleted link is left out, even if its alias has been used again.
                let found =
                    found.filter(|it| it.incarnation == *incarnation && it.link.owner == owner);
                links.extend(
                    found.map(|found| self.describe(|it| it.top_link(key, &found.link, *clicks))),
                );
            }
        }
        links.truncate(limit);
        Ok(links)
    }
}

impl StoredLink {
    pub(super) fn with_imported(&self, counted: u64) -> u64 {
        counted.saturating_add(self.link.options.imported_clicks)
    }

    pub(super) fn subject(&self) -> Subject {
        Subject::Link(self.key.clone(), self.incarnation)
    }
}

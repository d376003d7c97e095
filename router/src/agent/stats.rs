//! Clicks: the statistics of a link, an owner or a tag, and the count that each link shows.

use futures_util::future::try_join_all;
use terse_model::{
    Key, OwnerId, Tag,
    api::{self, FieldError, Group, Stats, StatsQuery, TopLink, Window},
    clicks::Subject,
};

use super::{Action, Address, Agent, Refusal};
use crate::{
    clock,
    cluster::Cause,
    links::{LinkError, Stored},
};

impl Agent<'_> {
    pub async fn link_stats(
        &self,
        address: Address<'_>,
        query: &StatsQuery,
    ) -> Result<Stats, Refusal> {
        self.permit(Action::ReadLinkStats)?;
        let window = Window::new(query)?;
        let stored = self.find(address).await?;
        let figures = self.session.figures(window.inquiry(subject(&stored))).await?;
        Ok(window.answer(figures, Some(stored.link.created_at), clock::wall()).0)
    }

    pub async fn group_stats(&self, group: &Group, query: &StatsQuery) -> Result<Stats, Refusal> {
        self.permit(Action::ReadStats)?;
        let window = Window::new(query)?;
        let owner = group.owner.as_deref().map_or(Ok(self.owner), |it| self.owner_named(it))?;
        let subject = match group.tag.as_deref().map(Tag::parse) {
            Some(tag) => Subject::Tag(owner, tag.map_err(|error| FieldError::new("tag", error))?),
            None => Subject::Owner(owner),
        };
        let figures = self.session.figures(window.inquiry(subject)).await?;
        let (mut stats, ranked) = window.answer(figures, None, clock::wall());
        stats.links = Some(self.top_links(owner, &ranked, window.limit).await?);
        Ok(stats)
    }

    /// The clicks of all time, in order. It asks nobody if there are no links.
    pub(super) fn totals<'l>(
        &self,
        links: impl IntoIterator<Item = &'l Stored>,
    ) -> impl Future<Output = Result<Vec<u64>, Cause>> {
        let subjects: Vec<_> = links.into_iter().map(subject).collect();
        async move {
            if subjects.is_empty() { Ok(Vec::new()) } else { self.session.totals(subjects).await }
        }
    }

    pub(super) async fn clicks(&self, stored: &Stored) -> Result<u64, Cause> {
        Ok(self.totals([stored]).await?.into_iter().sum())
    }

    pub(super) fn show(&self, stored: &Stored, clicks: u64) -> api::Link {
        let mut link = self.describe(|it| it.link(&stored.key, &stored.link, stored.visits_left()));
        link.clicks = clicks;
        link
    }

    /// The first `limit` that the owner still has. The rest are read only if some of those are gone.
    async fn top_links(
        &self,
        owner: OwnerId,
        ranked: &[(Key, u64)],
        limit: usize,
    ) -> Result<Vec<TopLink>, LinkError> {
        let read = async |(key, clicks): &(Key, u64)| {
            let found = self.find_if_any(key.clone()).await?.filter(|it| it.link.owner == owner);
            let describe = |it: Stored| self.describe(|to| to.top_link(key, &it.link, *clicks));
            Ok::<_, LinkError>(found.map(describe))
        };
        let (mut links, (first, rest)) = (Vec::new(), ranked.split_at(limit.min(ranked.len())));
        for part in [first, rest] {
            if links.len() < limit {
                let reads: Vec<_> = part.iter().map(&read).collect();
                links.extend(try_join_all(reads).await?.into_iter().flatten());
            }
        }
        links.truncate(limit);
        Ok(links)
    }
}

fn subject(stored: &Stored) -> Subject {
    Subject::Link(stored.key.clone(), stored.life)
}

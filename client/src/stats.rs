//! Statistics. A click shows in them after a few seconds.

use reqwest::Method;

use crate::retry::Repeat;
use crate::{Client, Error, Group, LinkRef, Stats, StatsQuery};

impl Client {
    /// A link's clicks.
    pub async fn link_stats(
        &self,
        link: impl Into<LinkRef<'_>>,
        query: &StatsQuery,
    ) -> Result<Stats, Error> {
        let LinkRef { code, domain } = link.into();
        let request = self.api(Method::GET, &["links", code, "stats"])?;
        self.send(request.query(&[("domain", domain)]).query(query), Repeat::Read).await?.json()
    }

    /// An owner's or a tag's clicks, with the links that had the most.
    pub async fn stats(&self, group: &Group, query: &StatsQuery) -> Result<Stats, Error> {
        let request = self.api(Method::GET, &["stats"])?.query(group).query(query);
        self.send(request, Repeat::Read).await?.json()
    }
}

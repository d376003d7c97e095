//! Calls on links that exist, and on their statistics.

use reqwest::header::{HOST, IF_MATCH};
use reqwest::{Method, RequestBuilder, StatusCode};
use terse_api::LinkPage;

use crate::response::Response;
use crate::retry::Repeat;
use crate::{
    Bulk, BulkStep, Client, ETag, Error, Group, Link, LinkPatch, LinkQuery, LinkRef, Pages, Stats,
    StatsQuery, Versioned, Visit,
};

/// The image format of a QR code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QrFormat {
    Svg,
    Png,
}

impl Client {
    /// Reads a link. An unknown code is refused with 404, and a deleted link with 410.
    pub async fn get(&self, link: impl Into<LinkRef<'_>>) -> Result<Versioned, Error> {
        self.send(self.link(Method::GET, link.into(), &[], None)?, Repeat::Read).await?.versioned()
    }

    /// Changes a link. With `if_match`, a link that has changed since is refused with 412.
    pub async fn edit(
        &self,
        link: impl Into<LinkRef<'_>>,
        patch: &LinkPatch,
        if_match: Option<&ETag>,
    ) -> Result<Versioned, Error> {
        let request = self.link(Method::PATCH, link.into(), &[], if_match)?.json(patch);
        self.send(request, Repeat::IfNothingChanged).await?.versioned()
    }

    /// Deletes a link, which [`undo`](Client::undo) can bring back for a time. With `if_match`, a
    /// link that has changed since is refused with 412.
    pub async fn delete(
        &self,
        link: impl Into<LinkRef<'_>>,
        if_match: Option<&ETag>,
    ) -> Result<(), Error> {
        let request = self.link(Method::DELETE, link.into(), &[], if_match)?;
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::NO_CONTENT)
    }

    /// Returns a QR code image of the link's short URL. `size` is its side in pixels.
    pub async fn qr(
        &self,
        link: impl Into<LinkRef<'_>>,
        format: QrFormat,
        size: Option<u32>,
    ) -> Result<Vec<u8>, Error> {
        let LinkRef { code, domain } = link.into();
        let format = match format {
            QrFormat::Svg => "svg",
            QrFormat::Png => "png",
        };
        let request = self.api(Method::GET, &["links", code, "qr"])?;
        let request = request.query(&[("domain", domain), ("format", Some(format))]);
        self.send(request.query(&[("size", size)]), Repeat::Read).await?.image()
    }

    /// Lists the links that `query` selects, newest first. Its `limit` is the size of a page, and
    /// its `cursor` is where to begin.
    pub fn links(&self, query: &LinkQuery) -> Pages<Link> {
        Pages::of_query(self, &["links"], query, |response| {
            response.json().map(|LinkPage { links, next, .. }| (links, next))
        })
    }

    /// Disables, enables, deletes or transfers all links of a tag or an owner. Each item is one step, which is
    /// taken when it is asked for; [`Pages::all`] takes them all.
    ///
    /// A step whose response is lost is repeated, and then counts only what was left to do. All
    /// steps have one `operation`, for [`undo_operation`](Client::undo_operation).
    pub fn bulk(&self, bulk: &Bulk) -> Pages<BulkStep> {
        Pages::of_steps(self, bulk)
    }

    /// Returns the click statistics of a link. A click shows in them after a few seconds.
    pub async fn link_stats(
        &self,
        link: impl Into<LinkRef<'_>>,
        query: &StatsQuery,
    ) -> Result<Stats, Error> {
        let LinkRef { code, domain } = link.into();
        let request = self.api(Method::GET, &["links", code, "stats"])?;
        self.send(request.query(&[("domain", domain)]).query(query), Repeat::Read).await?.json()
    }

    /// Returns the click statistics of an owner or a tag, with the most clicked links.
    pub async fn stats(&self, group: &Group, query: &StatsQuery) -> Result<Stats, Error> {
        let request = self.api(Method::GET, &["stats"])?.query(group).query(query);
        self.send(request, Repeat::Read).await?.json()
    }

    /// Visits a link once, without the API key. Every HTTP status is returned as `Ok`.
    pub async fn visit(&self, link: impl Into<LinkRef<'_>>) -> Result<Visit, Error> {
        self.public(Method::GET, link.into()).await
    }

    /// Like [`visit`](Client::visit), but with `HEAD`, which uses none of a link's `max_visits`.
    pub async fn head(&self, link: impl Into<LinkRef<'_>>) -> Result<Visit, Error> {
        self.public(Method::HEAD, link.into()).await
    }

    async fn public(&self, method: Method, link: LinkRef<'_>) -> Result<Visit, Error> {
        let request = self.request(method, &[link.code])?;
        let request = link.domain.into_iter().fold(request, |to, host| to.header(HOST, host));
        Ok(Response::to(request).await?.visit())
    }

    /// Begins a request to a link, or to what `rest` names below it.
    pub(crate) fn link(
        &self,
        method: Method,
        link: LinkRef<'_>,
        rest: &[&str],
        if_match: Option<&ETag>,
    ) -> Result<RequestBuilder, Error> {
        let request = self.api(method, &[&["links", link.code], rest].concat())?;
        let request = request.query(&[("domain", link.domain)]);
        Ok(if_match.into_iter().fold(request, |to, etag| to.header(IF_MATCH, etag.as_str())))
    }
}

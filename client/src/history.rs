//! Calls on the past: a link's history, undo, erasing, and the changes to all links.

use reqwest::{Method, StatusCode};
use serde_json::json;
use terse_api::{Operation, Undo, VersionPage};

use crate::retry::Repeat;
use crate::{
    ChangePage, ChangeQuery, Client, ETag, Error, LinkRef, LinkVersion, OperationId, Pages,
    UndoStep, Versioned,
};

impl Client {
    /// Lists a link's versions, from the current one back. The link may have been deleted.
    pub fn history<'a>(&self, link: impl Into<LinkRef<'a>>) -> Pages<LinkVersion> {
        let LinkRef { code, domain } = link.into();
        Pages::of_query(self, &["links", code, "history"], &json!({"domain": domain}), |response| {
            response.json().map(|VersionPage { versions, next, .. }| (versions, next))
        })
    }

    /// Makes a link what it was at version `to`, or else before its last change. A deleted link
    /// comes back. With `if_match`, a link that has changed since is refused with 412.
    pub async fn undo(
        &self,
        link: impl Into<LinkRef<'_>>,
        to: Option<u64>,
        if_match: Option<&ETag>,
    ) -> Result<Versioned, Error> {
        let request = self.link(Method::POST, link.into(), &["undo"], if_match)?.json(&Undo { to });
        self.send(request, Repeat::IfNothingChanged).await?.versioned()
    }

    /// Removes a link for good, with its history and its clicks. It may have been deleted before.
    pub async fn erase(
        &self,
        link: impl Into<LinkRef<'_>>,
        if_match: Option<&ETag>,
    ) -> Result<(), Error> {
        let request = self.link(Method::DELETE, link.into(), &[], if_match)?;
        let request = request.query(&[("erase", true)]);
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::NO_CONTENT)
    }

    /// Returns an ID to give to all calls of an import, so that they can be undone together. It is
    /// `None` if the cluster keeps no history, because it has not been upgraded.
    pub async fn begin_operation(&self) -> Result<Option<OperationId>, Error> {
        match self.send(self.api(Method::POST, &["operations"])?, Repeat::Read).await {
            Err(error) if matches!(error.status(), Some(404 | 422)) => Ok(None),
            response => Ok(Some(response?.json::<Operation>()?.operation)),
        }
    }

    /// Undoes a bulk change or an import, except for the links that were changed since. Each item is
    /// one step, which is taken when it is asked for; [`Pages::all`] takes them all.
    pub fn undo_operation(&self, operation: OperationId) -> Pages<UndoStep> {
        Pages::of_undo(self, operation)
    }

    /// Reads one page of changes. Its `next` serves as a cursor now or later, and a cursor that is
    /// older than the cluster's history is refused with 410.
    pub async fn changes(&self, query: &ChangeQuery) -> Result<ChangePage, Error> {
        self.send(self.api(Method::GET, &["changes"])?.query(query), Repeat::Read).await?.json()
    }
}

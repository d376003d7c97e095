//! Calls on owners, people's sessions, and the record of admins' changes.

use reqwest::{Method, StatusCode};
use terse_api::{AuditPage, MePatch, OwnerPage, Removed, SessionPage};

use crate::retry::Repeat;
use crate::{
    AuditEvent, AuditQuery, Client, Error, IssuedSession, Me, NewOwner, NewSession, Owner,
    OwnerPatch, OwnerQuery, Pages, Session, SessionQuery,
};

impl Client {
    /// Adds an owner. A name that another has, in any case, is refused with 409.
    pub async fn create_owner(&self, owner: &NewOwner) -> Result<Owner, Error> {
        let request = self.api(Method::POST, &["owners"])?.json(owner);
        self.send(request, Repeat::IfNothingChanged).await?.json()
    }

    /// Lists the owners by name: all for an admin, and otherwise the caller's own.
    pub fn owners(&self, query: &OwnerQuery) -> Pages<Owner> {
        Pages::of_query(self, &["owners"], query, |response| {
            response.json().map(|OwnerPage { owners, next, .. }| (owners, next))
        })
    }

    pub async fn get_owner(&self, name: &str) -> Result<Owner, Error> {
        self.send(self.api(Method::GET, &["owners", name])?, Repeat::Read).await?.json()
    }

    /// Changes an owner. When this returns, every router has the change.
    pub async fn edit_owner(&self, name: &str, patch: &OwnerPatch) -> Result<Owner, Error> {
        let request = self.api(Method::PATCH, &["owners", name])?.json(patch);
        self.send(request, Repeat::IfNothingChanged).await?.json()
    }

    /// Lists the changes to keys, owners, domains and rules, newest first.
    pub fn audit(&self, query: &AuditQuery) -> Pages<AuditEvent> {
        Pages::of_query(self, &["audit"], query, |response| {
            response.json().map(|AuditPage { events, next, .. }| (events, next))
        })
    }

    /// Finishes a sign-in that began in a browser. Its token serves as another client's key.
    pub async fn create_session(&self, session: &NewSession) -> Result<IssuedSession, Error> {
        self.send(self.api(Method::POST, &["sessions"])?.json(session), Repeat::Read).await?.json()
    }

    /// Makes this client's session act as another of the person's owners.
    pub async fn switch_owner(&self, owner: &str) -> Result<Me, Error> {
        let request = self.api(Method::PATCH, &["me"])?.json(&MePatch { owner: owner.to_owned() });
        self.send(request, Repeat::Idempotent).await?.json()
    }

    pub fn sessions(&self, query: &SessionQuery) -> Pages<Session> {
        Pages::of_query(self, &["sessions"], query, |response| {
            response.json().map(|SessionPage { sessions, next, .. }| (sessions, next))
        })
    }

    /// Ends a session. `id` may be [`Session::CURRENT`].
    pub async fn end_session(&self, id: &str) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &["sessions", id])?;
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::NO_CONTENT)
    }

    /// Ends all sessions of a person, and returns their number. With none it is refused with 404.
    pub async fn end_sessions_of(&self, person: &str) -> Result<u64, Error> {
        let request = self.api(Method::DELETE, &["sessions"])?.query(&[("person", person)]);
        Ok(self.send(request, Repeat::IfNothingChanged).await?.json::<Removed>()?.removed)
    }
}

//! Calls on keys, domains, rules and reports. Most need an admin's key.

use reqwest::{Method, StatusCode};
use serde_json::json;
use terse_api::{DomainPage, KeyPage, Removed, ReportPage, Resolution, RulePage};

use crate::retry::Repeat;
use crate::{
    Client, Domain, DomainPatch, Error, IssuedKey, Key, KeyQuery, LinkRef, Me, NewDomain, NewKey,
    NewReport, Pages, Report, Rule, RulesSet, Verdict,
};

impl Client {
    /// Returns the owner and the role of this client's API key or session.
    pub async fn me(&self) -> Result<Me, Error> {
        self.send(self.api(Method::GET, &["me"])?, Repeat::Read).await?.json()
    }

    /// Returns the OpenAPI document of the router's API, as JSON.
    pub async fn openapi(&self) -> Result<String, Error> {
        let response = self.send(self.api(Method::GET, &["openapi.json"])?, Repeat::Read).await?;
        Ok(response.json::<Box<serde_json::value::RawValue>>()?.get().to_owned())
    }

    /// Creates an API key. Its secret is in this response and is never shown again.
    pub async fn create_key(&self, key: &NewKey) -> Result<IssuedKey, Error> {
        let request = self.api(Method::POST, &["keys"])?.json(key);
        self.send(request, Repeat::IfNothingChanged).await?.json()
    }

    /// Lists all keys, or for a manager those of its owner, newest first.
    pub fn keys(&self) -> Pages<Key> {
        self.keys_where(&KeyQuery::default())
    }

    /// Lists the keys that `query` selects, newest first.
    pub fn keys_where(&self, query: &KeyQuery) -> Pages<Key> {
        Pages::of_query(self, &["keys"], query, |response| {
            response.json().map(|KeyPage { keys, next, .. }| (keys, next))
        })
    }

    /// Revokes all keys of an owner, and returns their number.
    pub async fn revoke_keys_of(&self, owner: &str) -> Result<u64, Error> {
        let request = self.api(Method::DELETE, &["keys"])?.query(&[("owner", owner)]);
        Ok(self.send(request, Repeat::IfNothingChanged).await?.json::<Removed>()?.removed)
    }

    /// Revokes a key. When this returns, no router accepts it.
    pub async fn revoke_key(&self, id: &str) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &["keys", id])?;
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::NO_CONTENT)
    }

    /// Adds a short domain.
    pub async fn create_domain(&self, domain: &NewDomain) -> Result<Domain, Error> {
        let request = self.api(Method::POST, &["domains"])?.json(domain);
        self.send(request, Repeat::IfNothingChanged).await?.json()
    }

    /// Lists all domains, the default one first.
    pub fn domains(&self) -> Pages<Domain> {
        Pages::of(self, "domains", |response| {
            response.json().map(|DomainPage { domains, next, .. }| (domains, next))
        })
    }

    /// Reads a domain. `host` may be [`DEFAULT_DOMAIN`](crate::DEFAULT_DOMAIN).
    pub async fn get_domain(&self, host: &str) -> Result<Domain, Error> {
        self.send(self.api(Method::GET, &["domains", host])?, Repeat::Read).await?.json()
    }

    /// Changes a domain's host or settings.
    pub async fn edit_domain(&self, host: &str, patch: &DomainPatch) -> Result<Domain, Error> {
        let request = self.api(Method::PATCH, &["domains", host])?.json(patch);
        self.send(request, Repeat::IfNothingChanged).await?.json()
    }

    /// Deletes a domain. Its links are kept, but not served, until it is created again.
    pub async fn delete_domain(&self, host: &str) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &["domains", host])?;
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::NO_CONTENT)
    }

    /// Sets up to [`MAX_RULES`](crate::MAX_RULES) rules atomically. Each replaces any with its
    /// pattern.
    pub async fn set_rules(&self, rules: &[Rule]) -> Result<RulesSet, Error> {
        let request = self.api(Method::POST, &["rules"])?.json(&json!({"rules": rules}));
        self.send(request, Repeat::IfNothingChanged).await?.json()
    }

    /// Lists all rules, sorted by pattern.
    pub fn rules(&self) -> Pages<Rule> {
        Pages::of(self, "rules", |response| {
            response.json().map(|RulePage { rules, next, .. }| (rules, next))
        })
    }

    /// Deletes a rule. A pattern that has no rule is refused with 404.
    pub async fn delete_rule(&self, pattern: &str) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &["rules"])?.query(&[("pattern", pattern)]);
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::NO_CONTENT)
    }

    /// Reports a link to the admins. It needs no key.
    pub async fn report(&self, report: &NewReport) -> Result<(), Error> {
        let request = self.api(Method::POST, &["reports"])?.json(report);
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::ACCEPTED)
    }

    /// Lists the open reports, one for each link.
    pub fn reports(&self) -> Pages<Report> {
        Pages::of(self, "reports", |response| {
            response.json().map(|ReportPage { reports, next, .. }| (reports, next))
        })
    }

    /// Closes the report on a link.
    pub async fn resolve_report(
        &self,
        link: impl Into<LinkRef<'_>>,
        verdict: Verdict,
    ) -> Result<(), Error> {
        let LinkRef { code, domain } = link.into();
        let request = self.api(Method::POST, &["reports", code, "resolve"])?;
        let request = request.query(&[("domain", domain)]).json(&Resolution::new(verdict));
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::NO_CONTENT)
    }
}

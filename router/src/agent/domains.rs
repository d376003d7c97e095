//! Short domains.

use std::time::Duration;

use terse_model::{
    AmendError, Amendment, Destination, Domain, DomainSettings, HostName, Length,
    api::{self, DEFAULT_DOMAIN, DomainPage, DomainPatch, FieldError, NewDomain},
};

use super::{
    Action, Agent, Paging, Refusal,
    cursor::List,
    subject::{Subject, fields_of},
};
use crate::links::LinkError;

/// Of an edit's compare and set. One of the rivals wins each round, so this many can race.
const MAX_ATTEMPTS: usize = 32;

const NO_DOMAIN: Refusal = Refusal::NotFound("no domain has this host");

impl Agent<'_> {
    /// Brings a deleted domain back, with its links.
    pub async fn create_domain(&self, new: NewDomain) -> Result<api::Domain, Refusal> {
        self.permit(Action::CreateDomain)?;
        let host = self.check_host(&new.host)?;
        let settings = DomainSettings {
            home: self.check_url("home_url", new.home_url.as_deref())?,
            fallback: self.check_url("fallback_url", new.fallback_url.as_deref())?,
            length: check_length(new.length)?,
            lifetime: check_lifetime(new.expires_in)?,
        };
        self.audit.begin([Subject::Domain { domain: host.to_string(), fields: Vec::new() }]);
        let made = self.describe(|describe| describe.domain(Some(&host), &settings));
        self.session.amend(Amendment::AddDomain { host, settings }).await?;
        Ok(made)
    }

    /// Oldest first.
    pub fn list_domains(&self, paging: &Paging) -> Result<DomainPage, Refusal> {
        self.permit(Action::ListDomains)?;
        self.describe(|describe| {
            let live = describe.registry.domains().filter(|domain| !domain.retired);
            let (page, next) = List::Domains.page(live.map(|it| (it.id.0.into(), it)), paging)?;
            let page = page.into_iter().map(|it| describe.domain(it.host.as_ref(), &it.settings));
            Ok(DomainPage::new(page.collect(), next))
        })
    }

    /// Oldest first.
    pub fn all_domains(&self) -> Result<Vec<api::Domain>, Refusal> {
        self.permit(Action::ListDomains)?;
        Ok(self.describe(|describe| {
            let live = describe.registry.domains().filter(|domain| !domain.retired);
            live.map(|it| describe.domain(it.host.as_ref(), &it.settings)).collect()
        }))
    }

    pub fn read_domain(&self, name: &str) -> Result<api::Domain, Refusal> {
        self.permit(Action::ReadDomain)?;
        let Domain { host, settings, .. } = self.live_domain(name)?;
        Ok(self.describe(|describe| describe.domain(host.as_ref(), &settings)))
    }

    pub async fn edit_domain(
        &self,
        name: &str,
        patch: DomainPatch,
    ) -> Result<api::Domain, Refusal> {
        self.permit(Action::EditDomain)?;
        let url = |field, url: &Option<Option<String>>| {
            url.as_ref().map(|url| self.check_url(field, url.as_deref())).transpose()
        };
        let host = patch.host.as_deref().map(|host| self.check_host(host)).transpose()?;
        let home = url("home_url", &patch.home_url)?;
        let fallback = url("fallback_url", &patch.fallback_url)?;
        let length = patch.length.map(check_length).transpose()?;
        let lifetime = patch.expires_in.map(check_lifetime).transpose()?;
        let edit = |domain: Domain| Domain {
            host: host.clone().or(domain.host),
            settings: DomainSettings {
                home: home.clone().unwrap_or(domain.settings.home),
                fallback: fallback.clone().unwrap_or(domain.settings.fallback),
                length: length.unwrap_or(domain.settings.length),
                lifetime: lifetime.unwrap_or(domain.settings.lifetime),
            },
            ..domain
        };
        let Domain { host, settings, .. } =
            self.replace_domain(name, fields_of(&patch), edit).await?;
        Ok(self.describe(|describe| describe.domain(host.as_ref(), &settings)))
    }

    /// Its links and names are kept, so that a printed link never leads to a stranger's page.
    pub async fn delete_domain(&self, name: &str) -> Result<(), Refusal> {
        self.permit(Action::DeleteDomain)?;
        let retire = |domain| Domain { retired: true, ..domain };
        self.replace_domain(name, Vec::new(), retire).await.map(drop)
    }

    async fn replace_domain(
        &self,
        name: &str,
        fields: Vec<String>,
        change: impl Fn(Domain) -> Domain,
    ) -> Result<Domain, Refusal> {
        for _ in 0..MAX_ATTEMPTS {
            let from = self.live_domain(name)?;
            let domain = from.host.as_ref().map_or(DEFAULT_DOMAIN, HostName::as_str).to_owned();
            self.audit.begin([Subject::Domain { domain, fields: fields.clone() }]);
            let to = change(from.clone());
            let amendment = Amendment::EditDomain { from: from.into(), to: to.clone().into() };
            match self.session.amend(amendment).await {
                // The refusal waited until our registry had the rival's change.
                Err(LinkError::Amend(AmendError::Outdated)) => {}
                outcome => return Ok(outcome.map(|()| to)?),
            }
        }
        Err(AmendError::Outdated.into())
    }

    fn live_domain(&self, name: &str) -> Result<Domain, Refusal> {
        let id = self.session.domain_named(self.caller(), Some(name)).map_err(|_| NO_DOMAIN)?;
        let found = self.with_registry(|registry| registry.domain(id).cloned());
        found.filter(|domain| !domain.retired).ok_or(NO_DOMAIN)
    }

    fn check_host(&self, text: &str) -> Result<HostName, FieldError> {
        let host = HostName::parse(text).map_err(|error| FieldError::new("host", error))?;
        if [DEFAULT_DOMAIN, self.base_url.host()].contains(&host.as_str()) {
            let cause = "names the default domain, whose links would no longer be found";
            return Err(FieldError::new("host", cause));
        }
        Ok(host)
    }

    fn check_url(&self, field: &str, url: Option<&str>) -> Result<Option<Destination>, FieldError> {
        let Some(url) = url else { return Ok(None) };
        let url = self.session.destination(self.caller(), field, url)?;
        if url.as_str().len() > DomainSettings::MAX_URL_BYTES {
            let limit = DomainSettings::MAX_URL_BYTES;
            return Err(FieldError::new(
                field,
                format!("is longer than {limit} bytes once encoded"),
            ));
        }
        Ok(Some(url))
    }
}

fn check_length(length: Option<u64>) -> Result<Option<Length>, FieldError> {
    length.map(Length::new).transpose().map_err(|error| FieldError::new("length", error))
}

fn check_lifetime(lifetime: Option<Duration>) -> Result<Option<Duration>, FieldError> {
    if lifetime.is_some_and(|span| span.subsec_nanos() > 0) {
        return Err(FieldError::new("expires_in", "must be whole seconds"));
    }
    Ok(lifetime)
}

//! Short domains.

use std::{collections::BTreeSet, time::Duration};

use terse_api::{self as api, DEFAULT_DOMAIN, DomainPage, DomainPatch, FieldError, NewDomain};
use terse_model::{
    CaseRule, Destination, Domain, DomainId, DomainSettings, Format, HostName, Length, OwnerId,
    Registry, RegistryCommand, RegistryError, Role, Shape,
    path::VisitPath,
    registry::{Entry, RegistryChange},
};

use super::{
    Action, Paging, Service, ServiceError,
    cluster::MAX_EDIT_ATTEMPTS,
    cursor::List,
    lists::parse_owner,
    owners::TEAMS,
    subject::{Subject, fields_of},
};

/// The most domains that a form offers to choose from.
pub(crate) const MAX_OFFERED_DOMAINS: usize = 100;

/// Stands for the ID of a domain that is yet to be added.
const PENDING_DOMAIN: DomainId = DomainId(u32::MAX - 1);

const NO_DOMAIN: ServiceError = ServiceError::NotFound("no domain has this host");

impl Service<'_> {
    /// Adds a domain. If it was deleted earlier, it comes back with its links.
    pub async fn create_domain(&self, new: NewDomain) -> Result<api::Domain, ServiceError> {
        self.authorize(Action::CreateDomain)?;
        let host = self.check_host(&new.host)?;
        let former = self.with_registry(|registry| registry.domain_at(host.as_str()).cloned());
        let former = former.filter(|domain| domain.retired);
        let case = match (&former, new.ignore_case) {
            (Some(former), wanted) => self.case_after(former, wanted).await?,
            (None, Some(true)) => CaseRule::Folded,
            (None, _) => CaseRule::Exact,
        };
        let settings = DomainSettings {
            case,
            home: self.check_url("home_url", new.home_url.as_deref())?,
            fallback: self.check_url("fallback_url", new.fallback_url.as_deref())?,
            length: check_length(new.length)?,
            lifetime: check_lifetime(new.expires_in)?,
            // A domain that comes back must not be opened to all by an omission.
            owners: match (&new.owners, &former) {
                (None, Some(former)) => former.settings.owners.clone(),
                (names, _) => self.check_owners(names.as_deref())?,
            },
        };
        let id = former.map_or(PENDING_DOMAIN, |domain| domain.id);
        let domain = Domain { id, host: Some(host.clone()), retired: false, settings };
        self.check_consistency(&domain)?;
        self.audit.begin([Subject::Domain { domain: host.to_string(), fields: Vec::new() }]);
        let made = self.describe(|describe| describe.domain(&domain));
        let command = RegistryCommand::AddDomain { host, settings: domain.settings };
        self.apply_command(command).await??;
        Ok(made)
    }

    /// Lists one page of the domains, oldest first.
    pub fn list_domains(&self, paging: &Paging) -> Result<DomainPage, ServiceError> {
        self.authorize(Action::ListDomains)?;
        let first = List::Domains.number(paging)?.and_then(|it| it.try_into().ok()).unwrap_or(0);
        self.with_registry(|registry| {
            let live = live_domains(registry, DomainId(first)).map(|it| (it.id.0.into(), it));
            let (page, next) = List::Domains.page(live, paging)?;
            Ok(DomainPage::new(page.into_iter().map(|it| self.show_domain(it)).collect(), next))
        })
    }

    /// Lists every domain, oldest first.
    pub fn all_domains(&self) -> Result<Vec<api::Domain>, ServiceError> {
        self.domains_where(usize::MAX, |_| true)
    }

    /// Lists the domains for a form, oldest first: those that the caller reaches and, `for_new_links`,
    /// may create on. One more than [`MAX_OFFERED_DOMAINS`] shows that the list is cut short.
    pub fn offered_domains(&self, for_new_links: bool) -> Result<Vec<api::Domain>, ServiceError> {
        let is_limited = for_new_links && self.principal.role != Role::Admin;
        self.domains_where(MAX_OFFERED_DOMAINS + 1, |domain| {
            self.caller().reaches(domain.id)
                && (!is_limited || domain.settings.is_open_to(self.owner()))
        })
    }

    fn domains_where(
        &self,
        limit: usize,
        is_wanted: impl Fn(&&Domain) -> bool,
    ) -> Result<Vec<api::Domain>, ServiceError> {
        self.authorize(Action::ListDomains)?;
        Ok(self.with_registry(|registry| {
            let wanted = live_domains(registry, DomainId::DEFAULT).filter(is_wanted).take(limit);
            wanted.map(|domain| self.show_domain(domain)).collect()
        }))
    }

    pub fn read_domain(&self, name: &str) -> Result<api::Domain, ServiceError> {
        self.authorize(Action::ReadDomain)?;
        Ok(self.show_domain(&self.live_domain(name)?))
    }

    /// Only an admin learns which other owners exist.
    fn show_domain(&self, domain: &Domain) -> api::Domain {
        let mut domain = domain.clone();
        if let Some(owners) = &mut domain.settings.owners {
            owners.retain(|owner| self.principal.role == Role::Admin || *owner == self.owner());
        }
        self.describe(|describe| describe.domain(&domain))
    }

    pub async fn edit_domain(
        &self,
        name: &str,
        patch: DomainPatch,
    ) -> Result<api::Domain, ServiceError> {
        self.authorize(Action::EditDomain)?;
        let url = |field, url: &Option<Option<String>>| {
            url.as_ref().map(|url| self.check_url(field, url.as_deref())).transpose()
        };
        let host = patch.host.as_deref().map(|host| self.check_host(host)).transpose()?;
        let home = url("home_url", &patch.home_url)?;
        let fallback = url("fallback_url", &patch.fallback_url)?;
        let length = patch.length.map(check_length).transpose()?;
        let lifetime = patch.expires_in.map(check_lifetime).transpose()?;
        let owners =
            patch.owners.as_ref().map(|it| self.check_owners(it.as_deref())).transpose()?;
        let case = self.case_after(&self.live_domain(name)?, patch.ignore_case).await?;
        let edit = |domain: Domain| Domain {
            host: host.clone().or(domain.host),
            settings: DomainSettings {
                home: home.clone().unwrap_or(domain.settings.home),
                fallback: fallback.clone().unwrap_or(domain.settings.fallback),
                length: length.unwrap_or(domain.settings.length),
                lifetime: lifetime.unwrap_or(domain.settings.lifetime),
                case: patch.ignore_case.map_or(domain.settings.case, |_| case),
                owners: owners.clone().unwrap_or(domain.settings.owners),
            },
            ..domain
        };
        let domain = self.replace_domain(name, fields_of(&patch), edit).await?;
        Ok(self.describe(|describe| describe.domain(&domain)))
    }

    /// Retires a domain. Its links and names are kept, so a printed link is never reassigned.
    pub async fn delete_domain(&self, name: &str) -> Result<(), ServiceError> {
        self.authorize(Action::DeleteDomain)?;
        let retire = |domain| Domain { retired: true, ..domain };
        self.replace_domain(name, Vec::new(), retire).await.map(drop)
    }

    async fn replace_domain(
        &self,
        name: &str,
        fields: Vec<String>,
        change: impl Fn(Domain) -> Domain,
    ) -> Result<Domain, ServiceError> {
        for _ in 0..MAX_EDIT_ATTEMPTS {
            let from = self.live_domain(name)?;
            let domain = from.host.as_ref().map_or(DEFAULT_DOMAIN, HostName::as_str).to_owned();
            self.audit.begin([Subject::Domain { domain, fields: fields.clone() }]);
            let to = change(from.clone());
            if !to.retired {
                self.check_consistency(&to)?;
            }
            let command = RegistryCommand::EditDomain { from: from.into(), to: to.clone().into() };
            match self.apply_command(command).await? {
                // The error came only after our registry had the competing change.
                Err(RegistryError::Outdated) => {}
                outcome => return Ok(outcome.map(|()| to)?),
            }
        }
        Err(RegistryError::Outdated.into())
    }

    /// Returns the rule of an existing domain for which `ignore_case` is given, or left out.
    async fn case_after(
        &self,
        domain: &Domain,
        ignore_case: Option<bool>,
    ) -> Result<CaseRule, ServiceError> {
        let present = domain.settings.case;
        let Some(wanted) = ignore_case.filter(|wanted| *wanted != present.ignores_case()) else {
            return Ok(present);
        };
        self.links.check_version("ignore_case", Format(2))?;
        let cause = match self.links.has_links(domain.id).await? {
            Some(true) => "can change only while the domain has no links",
            // A link that the search missed is still found under its exact code once case is
            // ignored, but a folded one would be lost to visitors who write it with capitals.
            None if !wanted => {
                "cannot be turned off, as the cluster has too many links to show that this domain has none"
            }
            _ => return Ok(present.changed_to(wanted)),
        };
        Err(ServiceError::Conflict(format!("ignore_case: {cause}")))
    }

    /// Checks the constraints that involve several fields, on the domain as it would be.
    fn check_consistency(&self, domain: &Domain) -> Result<(), FieldError> {
        let DomainSettings { home, fallback, length, case, .. } = &domain.settings;
        if case.ignores_case() {
            self.links.check_version("ignore_case", Format(2))?;
        }
        let shape = length.map(|length| Shape::new(case.alphabet(), length));
        shape.transpose().map_err(|error| FieldError::new("length", error))?;

        let mut registry = self.with_registry(Registry::clone);
        let host = domain.host.clone().map(|host| Entry::Host((host, domain.id).into()));
        for entry in host.into_iter().chain([Entry::Domain(domain.clone().into())]) {
            registry.apply_change(&RegistryChange::Put(entry));
        }
        let own_path = |url: &Destination| {
            let url = url.with_code(b"code").parse().ok()?;
            let path = self.base_url.path_of(&url, Some(&registry))?.to_owned();
            let serving = registry
                .domain_serving(url.host_str()?.trim_end_matches('.'), Some(self.base_url.host()));
            (serving.map_or(DomainId::DEFAULT, |it| it.id) == domain.id).then_some(path)
        };
        let is_link = |path: &String| VisitPath::parse(path).may_redirect();
        let is_link_or_home = |path: String| path.is_empty() || is_link(&path);
        let field = if fallback.as_ref().and_then(own_path).is_some_and(|path| is_link(&path)) {
            "fallback_url"
        } else if home.as_ref().and_then(own_path).is_some_and(is_link_or_home) {
            "home_url"
        } else {
            return Ok(());
        };
        Err(FieldError::new(field, "leads back to this domain, which would make a loop"))
    }

    fn live_domain(&self, name: &str) -> Result<Domain, ServiceError> {
        let id = self.links.domain_named(self.caller(), Some(name)).map_err(|_| NO_DOMAIN)?;
        let found = self.with_registry(|registry| registry.domain(id).cloned());
        found.filter(|domain| !domain.retired).ok_or(NO_DOMAIN)
    }

    fn check_owners(&self, names: Option<&[String]>) -> Result<Option<Vec<OwnerId>>, FieldError> {
        let Some(names) = names else { return Ok(None) };
        self.links.check_version("owners", TEAMS)?;
        if names.len() > DomainSettings::MAX_OWNERS {
            let cause = format!("may be at most {}", DomainSettings::MAX_OWNERS);
            return Err(FieldError::new("owners", cause));
        }
        let find = |(index, name): (usize, &String)| {
            let name = parse_owner(name).ok();
            let found = self.with_registry(|registry| Some(registry.owner_named(&name?)?.id));
            found.ok_or_else(|| {
                FieldError::new(&format!("owners[{index}]"), "is not the name of any owner")
            })
        };
        let owners: BTreeSet<_> = names.iter().enumerate().map(find).collect::<Result<_, _>>()?;
        Ok(Some(owners.into_iter().collect()))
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
        let url = self.links.destination(self.caller(), field, url)?;
        let limit = DomainSettings::MAX_URL_BYTES;
        if url.as_str().len() > limit {
            let cause = format!("is longer than {limit} bytes once encoded");
            return Err(FieldError::new(field, cause));
        }
        Ok(Some(url))
    }
}

fn live_domains(registry: &Registry, first: DomainId) -> impl Iterator<Item = &Domain> {
    registry.domains_from(first).filter(|domain| !domain.retired)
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

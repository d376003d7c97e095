//! Builds the API's responses from stored values.

use std::borrow::Cow;

use crate::{
    DEFAULT_DOMAIN, Domain, Key, Link, PortableLink, Report, Role, RuleAction, Target, TopLink,
};
use terse_model::{
    ApiKey, BaseUrl, Destination, DomainId, HostName, Origin, OwnerId, Registry, WallTime,
};

/// A `Describer` builds responses, replacing the IDs in stored values with names and URLs.
#[derive(Clone, Copy)]
pub struct Describer<'a> {
    pub registry: &'a Registry,
    /// The base URL of the default domain.
    pub base_url: &'a BaseUrl,
}

impl Key {
    #[doc(hidden)]
    pub fn describe(key: &ApiKey, registry: &Registry) -> Self {
        let host = |id: &DomainId| match registry.domain(*id).map(|domain| &domain.host) {
            Some(host) => host.as_ref().map_or(DEFAULT_DOMAIN, HostName::as_str).to_owned(),
            None => format!("#{id}"),
        };
        Self {
            id: key.id.to_string(),
            owner: owner_name(registry, key.owner),
            role: key.role.into(),
            name: key.name.clone(),
            created_at: key.created_at.timestamp(),
            expires_at: key.limits.expires_at.map(WallTime::timestamp),
            domains: key.limits.domains.as_ref().map(|ids| ids.iter().map(host).collect()),
            last_used_at: None,
        }
    }
}

impl Describer<'_> {
    /// Describes a link, except for its clicks and authors, which are not part of it.
    pub fn link(
        &self,
        key: &terse_model::Key,
        link: &terse_model::Link,
        visits_left: Option<u64>,
    ) -> Link {
        let ((code, domain, short_url), options) = (self.names(key), &link.options);
        Link {
            code,
            short_url,
            url: text(&link.destination),
            domain,
            owner: owner_name(self.registry, link.owner),
            title: options.title.clone(),
            tags: options.tags.iter().map(|tag| tag.as_str().to_owned()).collect(),
            disabled: options.disabled,
            blocked: options.blocked,
            starts_at: options.starts_at.map(WallTime::timestamp),
            expires_at: options.expires_at.map(WallTime::timestamp),
            max_visits: options.max_visits,
            visits_left,
            protected: options.password.is_some(),
            redirect: options.redirect.status(),
            forward_query: options.forward_query,
            forward_path: options.forward_path,
            fallback_url: options.fallback.as_ref().map(text),
            targets: options.targets.iter().map(target).collect(),
            clicks: None,
            created_at: link.created_at.timestamp(),
            updated_at: link.changed_at().timestamp(),
            created_by: None,
            updated_by: None,
        }
    }

    /// Describes a link for an export, except for its clicks and its password hash.
    pub fn portable(
        &self,
        key: &terse_model::Key,
        link: &terse_model::Link,
        origin: Origin,
        visits_used: u64,
    ) -> PortableLink {
        let shown = self.link(key, link, None);
        let if_set = |flag: bool| flag.then_some(true);
        PortableLink {
            code: Some(shown.code),
            short_url: Some(shown.short_url),
            domain: shown.domain,
            owner: Some(shown.owner),
            title: shown.title,
            tags: shown.tags,
            created_at: Some(shown.created_at),
            updated_at: link.updated_at.map(WallTime::timestamp),
            disabled: Some(shown.disabled),
            blocked: if_set(shown.blocked),
            is_alias: if_set(origin == Origin::Alias),
            starts_at: shown.starts_at,
            expires_at: shown.expires_at,
            max_visits: shown.max_visits,
            visits_used: (visits_used > 0).then_some(visits_used),
            protected: if_set(shown.protected),
            redirect: Some(shown.redirect),
            forward_query: if_set(shown.forward_query),
            forward_path: if_set(shown.forward_path),
            fallback_url: shown.fallback_url,
            targets: shown.targets,
            ..PortableLink::new(shown.url)
        }
    }

    pub fn top_link(
        &self,
        key: &terse_model::Key,
        link: &terse_model::Link,
        clicks: u64,
    ) -> TopLink {
        let Link { code, domain, short_url, url, title, .. } = self.link(key, link, None);
        TopLink { code, domain, short_url, url, title, clicks }
    }

    pub fn key(&self, key: &ApiKey) -> Key {
        Key::describe(key, self.registry)
    }

    pub fn domain(&self, domain: &terse_model::Domain) -> Domain {
        let (host, settings) = (domain.host.as_ref(), &domain.settings);
        let template = |url: &Destination| url.as_str().replace("%7Bcode%7D", "{code}");
        let name = |id: &OwnerId| owner_name(self.registry, *id);
        Domain {
            host: host.map_or(DEFAULT_DOMAIN, HostName::as_str).to_owned(),
            base_url: self.base_url(host).to_string(),
            home_url: settings.home.as_ref().map(text),
            fallback_url: settings.fallback.as_ref().map(template),
            length: settings.length.map(|length| length.get().into()),
            expires_in: settings.lifetime.map(|lifetime| lifetime.as_secs()),
            ignore_case: settings.case.ignores_case(),
            owners: settings.owners.as_ref().map(|ids| ids.iter().map(name).collect()),
        }
    }

    pub fn report(&self, report: terse_protocol::Report, link: Option<Link>) -> Report {
        let (code, domain, short_url) = self.names(&report.key);
        Report {
            code,
            domain,
            short_url,
            count: report.count,
            first_at: report.first_at.timestamp(),
            last_at: report.last_at.timestamp(),
            reasons: report.reasons,
            link,
        }
    }

    /// Returns a link's `code`, `domain` and `short_url`.
    pub(super) fn names(&self, key: &terse_model::Key) -> (String, Option<String>, String) {
        let host = self.host(key.domain);
        let short_url = self.base_url(host).short_url(&key.code);
        (key.code.as_str().to_owned(), host.map(HostName::to_string), short_url)
    }

    fn host(&self, domain: DomainId) -> Option<&HostName> {
        self.registry.domain(domain)?.host.as_ref()
    }

    fn base_url(&self, host: Option<&HostName>) -> Cow<'_, BaseUrl> {
        host.map_or(Cow::Borrowed(self.base_url), |host| Cow::Owned(self.base_url.at(host)))
    }
}

/// Returns an owner's name, or its ID if a recovery has lost the change that created the owner.
pub(super) fn owner_name(registry: &Registry, id: OwnerId) -> String {
    registry.owner(id).map_or_else(|| format!("#{id}"), |owner| owner.name.to_string())
}

fn text(url: &Destination) -> String {
    url.as_str().to_owned()
}

fn target(target: &terse_model::Target) -> Target {
    Target {
        device: target.devices.iter().map(|device| device.as_str().to_owned()).collect(),
        country: target.countries.iter().map(|country| country.as_str().to_owned()).collect(),
        language: target.languages.iter().map(|language| language.as_str().to_owned()).collect(),
        weight: target.weight,
        ..Target::new(target.destination.as_str())
    }
}

/// Converts between a stored enum, which is encoded by position, and the API's, which uses names.
macro_rules! convert_enum {
    ($stored:ty, $shown:ty: $($variant:ident),+) => {
        impl From<$stored> for $shown {
            fn from(stored: $stored) -> Self {
                match stored {
                    $(<$stored>::$variant => Self::$variant),+
                }
            }
        }

        impl From<$shown> for $stored {
            fn from(shown: $shown) -> Self {
                match shown {
                    $(<$shown>::$variant => Self::$variant),+
                }
            }
        }
    };
}

pub(super) use convert_enum;

convert_enum!(terse_model::Role, Role: Admin, Manager, Editor, Viewer);
convert_enum!(terse_model::RuleAction, RuleAction: Block, Allow);

//! Validates a link's options, in the same way for creates, edits and imports.

use terse_api::{self as api, FieldError, LinkPatch};
use terse_model::{
    Country, Destination, DestinationRules, Device, DomainId, Format, HostName, Language, Link,
    PasswordHash, Redirect, Tag, Target, WallTime,
};

use super::{Caller, Links};

/// A password is typed into a form, so anything longer is a mistake.
const MAX_PASSWORD_BYTES: usize = 256;

/// The most values in one condition of a target, which is enough for every country.
const MAX_CONDITIONS: usize = 256;

/// The greatest weight of a target. The sum over a link's targets cannot overflow.
const MAX_WEIGHT: u32 = 1_000_000;

/// The largest whole number that every JSON reader keeps exact.
pub(crate) const MAX_COUNT: u64 = (1 << 53) - 1;

/// A patch that has passed validation, with the parsed form of the fields that have one. An inner
/// `None` clears a field.
pub(super) struct Changes {
    /// Its password is clear text, which the caller of [`Self::apply`] must hash.
    pub patch: LinkPatch,
    destination: Option<Destination>,
    tags: Option<Vec<Tag>>,
    redirect: Option<Redirect>,
    fallback: Option<Option<Destination>>,
    targets: Option<Vec<Target>>,
}

impl Links {
    pub fn destination(
        &self,
        caller: Caller<'_>,
        field: &str,
        url: &str,
    ) -> Result<Destination, FieldError> {
        let (registry, rules) = (self.cluster().registry.load(), self.cluster().rule_cache.read());
        let rules = DestinationRules {
            allow_private: caller.allow_private,
            allow_empty_labels: caller.is_restoring,
            own: Some(caller.base_url),
            registry: Some(&registry),
            rules: Some(&rules),
        };
        Destination::parse(url, &rules).map_err(|error| FieldError::new(field, error))
    }

    /// Refuses what some process of the cluster might be unable to read.
    pub fn check_version(&self, field: &str, needed: Format) -> Result<(), FieldError> {
        if needed <= self.cluster().version() {
            return Ok(());
        }
        let cause = format!("needs cluster version {needed}; run `terse cluster upgrade` first");
        Err(FieldError::new(field, cause))
    }

    /// Returns the ID of the domain with this name, even if it has been deleted.
    pub fn domain_named(
        &self,
        caller: Caller<'_>,
        name: Option<&str>,
    ) -> Result<DomainId, FieldError> {
        let Some(name) = name.filter(|name| *name != "default") else {
            return Ok(DomainId::DEFAULT);
        };
        let host = HostName::parse(name).map_err(|error| FieldError::new("domain", error))?;
        match self.cluster().registry.load().domain_at(host.as_str()) {
            Some(domain) => Ok(domain.id),
            None if host.as_str() == caller.base_url.host() => Ok(DomainId::DEFAULT),
            None => Err(FieldError::new("domain", "is not one of this service's short domains")),
        }
    }

    pub(super) fn validate_patch(
        &self,
        caller: Caller<'_>,
        mut patch: LinkPatch,
    ) -> Result<Changes, FieldError> {
        let parse = |field, url: String| self.destination(caller, field, &url);
        if patch.forward_path == Some(true) {
            self.check_version("forward_path", Format(2))?;
        }
        let destination = patch.url.take().map(|url| parse("url", url)).transpose()?;
        patch.title = inner(patch.title, title)?.map(|title| title.filter(|it| !it.is_empty()));
        let tags = patch.tags.take().map(tags).transpose()?;
        patch.max_visits = inner(patch.max_visits, max_visits)?;
        patch.password = inner(patch.password, password)?;
        let redirect = patch.redirect.map(redirect).transpose()?;
        let fallback = inner(patch.fallback_url.take(), |url| parse("fallback_url", url))?;
        let targets = patch.targets.take().map(|it| self.targets(caller, it)).transpose()?;
        Ok(Changes { patch, destination, tags, redirect, fallback, targets })
    }

    fn targets(
        &self,
        caller: Caller<'_>,
        targets: Vec<api::Target>,
    ) -> Result<Vec<Target>, FieldError> {
        at_most("targets", targets.len(), Link::MAX_TARGETS)?;
        let target = |(index, given): (usize, api::Target)| {
            let field = |name| format!("targets[{index}].{name}");
            let devices = || format!("one of {}", Device::ALL.map(Device::as_str).join(", "));
            let (country, language) = ("two letters, such as DE", "a tag such as de or pt-BR");
            let target = Target {
                destination: self.destination(caller, &field("url"), &given.url)?,
                devices: conditions(&field("device"), &given.device, Device::parse, &devices())?,
                countries: conditions(&field("country"), &given.country, Country::parse, country)?,
                languages: conditions(
                    &field("language"),
                    &given.language,
                    Language::parse,
                    language,
                )?,
                weight: given.weight,
            };
            let conditions = target.devices.len() + target.countries.len() + target.languages.len();
            match target.weight {
                Some(1..=MAX_WEIGHT) => Ok(target),
                Some(_) => Err(FieldError::new(
                    &field("weight"),
                    format!("must be from 1 to {MAX_WEIGHT}"),
                )),
                None if conditions > 0 => Ok(target),
                None => Err(FieldError::new(
                    &format!("targets[{index}]"),
                    "needs a device, country, language or weight",
                )),
            }
        };
        targets.into_iter().enumerate().map(target).collect()
    }
}

impl Changes {
    /// Applies the changes to `link`. `hash` is the hash of the password, if one is set.
    pub fn apply(
        &self,
        link: &mut Link,
        hash: Option<&PasswordHash>,
        now: WallTime,
    ) -> Result<(), FieldError> {
        fn set<T: Clone>(field: &mut T, value: &Option<T>) {
            value.iter().for_each(|value| field.clone_from(value));
        }
        let (options, patch) = (&mut link.options, &self.patch);
        let time = |time: Option<jiff::Timestamp>| time.map(WallTime::from);
        let expiry = patch.expires_at.map(time).or(patch.expires_in.map(|span| Some(now + span)));
        set(&mut link.destination, &self.destination);
        set(&mut options.disabled, &patch.disabled);
        set(&mut options.expires_at, &expiry);
        set(&mut options.starts_at, &patch.starts_at.map(time));
        set(&mut options.title, &patch.title);
        set(&mut options.tags, &self.tags);
        set(&mut options.max_visits, &patch.max_visits);
        set(&mut options.password, &patch.password.as_ref().map(|_| hash.cloned()));
        set(&mut options.redirect, &self.redirect);
        set(&mut options.forward_query, &patch.forward_query);
        set(&mut options.forward_path, &patch.forward_path);
        set(&mut options.fallback, &self.fallback);
        set(&mut options.targets, &self.targets);
        set(&mut options.blocked, &patch.blocked);
        check_consistency(link)
    }
}

/// Checks the constraints that involve several fields.
pub(super) fn check_consistency(link: &Link) -> Result<(), FieldError> {
    if link.options.starts_at.zip(link.options.expires_at).is_some_and(|(start, end)| start >= end)
    {
        return Err(FieldError::new("starts_at", "must be before the link expires"));
    }
    if link.approximate_bytes() > Link::MAX_BYTES {
        let cause = format!("its URLs, title and tags are over {} bytes together", Link::MAX_BYTES);
        return Err(FieldError::new("link", cause));
    }
    Ok(())
}

fn inner<A, B>(
    value: Option<Option<A>>,
    check: impl Fn(A) -> Result<B, FieldError>,
) -> Result<Option<Option<B>>, FieldError> {
    value.map(|value| value.map(check).transpose()).transpose()
}

fn at_most(field: &str, count: usize, limit: usize) -> Result<(), FieldError> {
    let too_many =
        || FieldError::new(field, format!("has {count} items, over the limit of {limit}"));
    if count > limit { Err(too_many()) } else { Ok(()) }
}

/// Titles are pasted from pages, so a line break in one is taken for a space.
fn title(text: String) -> Result<String, FieldError> {
    let title = text.trim().replace("\r\n", " ").replace(['\t', '\n', '\r'], " ");
    if title.chars().count() > Link::MAX_TITLE_CHARS {
        let cause = format!("is longer than {} characters", Link::MAX_TITLE_CHARS);
        return Err(FieldError::new("title", cause));
    }
    if title.contains(char::is_control) {
        return Err(FieldError::new("title", "holds a control character"));
    }
    Ok(title)
}

fn tags(texts: Vec<String>) -> Result<Vec<Tag>, FieldError> {
    at_most("tags", texts.len(), Link::MAX_TAGS)?;
    let tag = |(index, text): (usize, &String)| {
        Tag::parse(text).map_err(|error| FieldError::new(&format!("tags[{index}]"), error))
    };
    texts.iter().enumerate().map(tag).collect::<Result<_, _>>().map(sorted)
}

fn max_visits(limit: u64) -> Result<u64, FieldError> {
    let error = || FieldError::new("max_visits", format!("must be from 1 to {MAX_COUNT}"));
    (1..=MAX_COUNT).contains(&limit).then_some(limit).ok_or_else(error)
}

fn password(text: String) -> Result<String, FieldError> {
    let can_be_typed =
        (1..=MAX_PASSWORD_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    let cause = || format!("must be 1 to {MAX_PASSWORD_BYTES} bytes, without control characters");
    can_be_typed.then_some(text).ok_or_else(|| FieldError::new("password", cause()))
}

fn redirect(status: u16) -> Result<Redirect, FieldError> {
    Redirect::from_status(status)
        .ok_or_else(|| FieldError::new("redirect", "must be 301, 302, 307 or 308"))
}

fn conditions<T: Ord>(
    field: &str,
    texts: &[String],
    parse: fn(&str) -> Option<T>,
    wanted: &str,
) -> Result<Vec<T>, FieldError> {
    at_most(field, texts.len(), MAX_CONDITIONS)?;
    let parsed: Option<_> = texts.iter().map(|text| parse(text.trim())).collect();
    parsed.map(sorted).ok_or_else(|| FieldError::new(field, format!("must be {wanted}")))
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items
}

//! Owners: their settings, and who may name which.

use std::{collections::BTreeMap, time::Duration};

use smol_str::SmolStr;
use terse_api::{self as api, FieldError, NewOwner, OwnerPage, OwnerPatch, OwnerQuery};
use terse_model::{
    Format, Owner, OwnerId, OwnerName, OwnerSettings, RegistryCommand, RegistryError, Role,
};
use tokio::time::timeout;

use super::{
    Action, Paging, Service, ServiceError,
    cluster::MAX_EDIT_ATTEMPTS,
    cursor::List,
    lists::parse_owner,
    redact_keys,
    subject::{Subject, fields_of},
};
use crate::links::MAX_COUNT;

/// The first cluster version whose owners have settings.
pub(super) const TEAMS: Format = Format(2);

/// An owner is worth showing even without the number of its links.
const COUNT_TIMEOUT: Duration = Duration::from_millis(1500);

/// Each range is asked about each owner of a page, so a page has no more than this.
const MAX_OWNERS: usize = 100;

const NO_OWNER: ServiceError = ServiceError::NotFound("no owner has this name");

impl Service<'_> {
    pub async fn create_owner(&self, new: NewOwner) -> Result<api::Owner, ServiceError> {
        self.authorize(Action::CreateOwner)?;
        self.links.check_version("owner", TEAMS)?;
        let name = OwnerName::parse(&new.name).map_err(|error| FieldError::new("name", error))?;
        self.check_name_is_free("name", &name)?;
        let settings = OwnerSettings {
            disabled: false,
            max_links: check_quota(new.max_links)?,
            time_zone: check_time_zone(new.time_zone.as_deref())?,
            groups: check_groups(&new.groups)?,
        };
        self.audit.begin([subject(&name, Vec::new())]);
        self.apply_command(RegistryCommand::AddOwner((name.clone(), settings))).await??;
        self.read_owner(name.as_str()).await
    }

    /// Lists one page of the owners by name: all for an admin, and otherwise the caller's own.
    pub async fn list_owners(&self, query: OwnerQuery) -> Result<OwnerPage, ServiceError> {
        self.authorize(Action::ListOwners)?;
        let paging = Paging { limit: query.limit, cursor: query.cursor };
        let (after, limit) =
            (List::Owners.decode(paging.cursor.as_deref())?, paging.limit()?.min(MAX_OWNERS));
        let text = query.q.unwrap_or_default().trim().to_lowercase();
        let mut owners: Vec<Owner> = self.with_registry(|registry| {
            let is_wanted = |owner: &&Owner| {
                text.is_empty() || owner.name.as_str().to_lowercase().contains(&text)
            };
            if self.principal.role != Role::Admin {
                return registry
                    .owner(self.owner())
                    .filter(is_wanted)
                    .into_iter()
                    .cloned()
                    .collect();
            }
            let rest = registry.owners_after(after.and_then(|id| registry.owner(id)));
            rest.filter(is_wanted).take(limit + 1).cloned().collect()
        });
        let next = (owners.len() > limit).then(|| List::Owners.encode(&owners[limit - 1].id));
        owners.truncate(limit);
        Ok(OwnerPage::new(self.show_owners(&owners).await, next))
    }

    pub async fn read_owner(&self, name: &str) -> Result<api::Owner, ServiceError> {
        self.authorize(Action::ReadOwner)?;
        Ok(self.show_owners(&[self.visible_owner(name)?]).await.remove(0))
    }

    pub async fn edit_owner(
        &self,
        name: &str,
        patch: OwnerPatch,
    ) -> Result<api::Owner, ServiceError> {
        self.authorize(Action::EditOwner)?;
        self.links.check_version("owner", TEAMS)?;
        let only_time_zone =
            OwnerPatch { time_zone: patch.time_zone.clone(), ..OwnerPatch::default() };
        if self.principal.role != Role::Admin && patch != only_time_zone {
            return Err(ServiceError::Forbidden("a manager may change only the time zone"));
        }
        let max_links = patch.max_links.map(check_quota).transpose()?;
        let time_zone =
            patch.time_zone.as_ref().map(|it| check_time_zone(it.as_deref())).transpose()?;
        let groups = patch.groups.as_ref().map(check_groups).transpose()?;
        self.limit_audited_change()?;
        for _ in 0..MAX_EDIT_ATTEMPTS {
            let from = self.visible_owner(name)?;
            // Nobody might be left who could enable it again.
            if patch.disabled == Some(true) && [OwnerId::ADMIN, self.owner()].contains(&from.id) {
                let detail = "disabled: cannot be set on `admin`, or on the caller's own owner";
                return Err(ServiceError::conflict(detail));
            }
            if from.id == OwnerId::ANONYMOUS && groups.as_ref().is_some_and(|it| !it.is_empty()) {
                return Err(FieldError::new("groups", "cannot be set on `anonymous`").into());
            }
            let present = from.settings.clone();
            let settings = OwnerSettings {
                disabled: patch.disabled.unwrap_or(present.disabled),
                max_links: max_links.unwrap_or(present.max_links),
                time_zone: time_zone.clone().unwrap_or(present.time_zone),
                groups: groups.clone().unwrap_or(present.groups),
            };
            self.audit.begin([subject(&from.name, fields_of(&patch))]);
            match self.apply_command(RegistryCommand::EditOwner((from, settings))).await? {
                Err(RegistryError::Outdated) => {}
                Err(error) => return Err(error.into()),
                Ok(()) => return self.read_owner(name).await,
            }
        }
        Err(RegistryError::Outdated.into())
    }

    /// Fails if an owner has this name in any case. `field` is where the request gave it.
    pub(super) fn check_name_is_free(
        &self,
        field: &str,
        name: &OwnerName,
    ) -> Result<(), ServiceError> {
        let taken = self.with_registry(|it| it.owners_like(name).next().map(|it| it.name.clone()));
        match taken {
            Some(taken) if taken == *name => {
                Err(ServiceError::Conflict(format!("{field}: is taken")))
            }
            Some(taken) => Err(ServiceError::Conflict(format!(
                "{field}: differs only by case from the owner \"{}\"",
                redact_keys(taken.as_str())
            ))),
            None => Ok(()),
        }
    }

    /// Returns the owner to which the caller gives links. `field` is where the request named it.
    /// Only an admin learns whether an owner exists in which it has no role.
    pub(super) fn recipient(&self, field: &str, name: &str) -> Result<OwnerId, ServiceError> {
        let name = OwnerName::parse(name).map_err(|error| FieldError::new(field, error))?;
        let found = self.with_registry(|registry| registry.owner_named(&name).map(|it| it.id));
        let is_editor = |id| {
            id == self.owner()
                || self
                    .principal
                    .teams
                    .iter()
                    .any(|(it, role)| *it == id && role.includes(Role::Editor))
        };
        match found {
            _ if self.principal.role != Role::Admin => {
                found.filter(|id| is_editor(*id)).ok_or(ServiceError::Forbidden(
                    "a transfer takes an admin, or a person who is an editor in both owners",
                ))
            }
            Some(OwnerId::ANONYMOUS) => {
                Err(FieldError::new(field, "is reserved for callers without a key").into())
            }
            _ => Ok(found.ok_or_else(|| FieldError::new(field, "is not the name of any owner"))?),
        }
    }

    fn visible_owner(&self, name: &str) -> Result<Owner, ServiceError> {
        let name = parse_owner(name).map_err(|_| NO_OWNER)?;
        let id = self.find_owner(&name)?.ok_or(NO_OWNER)?;
        self.with_registry(|registry| registry.owner(id).cloned()).ok_or(NO_OWNER)
    }

    async fn show_owners(&self, owners: &[Owner]) -> Vec<api::Owner> {
        let count = self.links.client.link_counts(owners.iter().map(|owner| owner.id).collect());
        let counts = match self.links.cluster().version() >= TEAMS {
            true => timeout(COUNT_TIMEOUT, count).await.ok().and_then(Result::ok),
            false => None,
        };
        let mut counts = counts.into_iter().flatten();
        let show = |owner| {
            let mut shown = self.describe(|describe| describe.owner(owner));
            shown.links = counts.next();
            shown
        };
        owners.iter().map(show).collect()
    }
}

fn subject(name: &OwnerName, fields: Vec<String>) -> Subject {
    Subject::Owner { owner: redact_keys(name.as_str()).into_owned(), fields }
}

fn check_quota(max_links: Option<u64>) -> Result<Option<u64>, FieldError> {
    if max_links > Some(MAX_COUNT) {
        return Err(FieldError::new("max_links", format_args!("must be at most {MAX_COUNT}")));
    }
    Ok(max_links)
}

fn check_time_zone(name: Option<&str>) -> Result<Option<SmolStr>, FieldError> {
    let Some(name) = name else { return Ok(None) };
    let zone = jiff::tz::TimeZone::get(name.trim()).ok();
    let name = zone.as_ref().and_then(|zone| zone.iana_name());
    let error = || FieldError::new("time_zone", "must be a name such as Europe/Berlin or UTC");
    Ok(Some(name.ok_or_else(error)?.into()))
}

fn check_groups(
    groups: &BTreeMap<String, api::Role>,
) -> Result<BTreeMap<SmolStr, Role>, FieldError> {
    let (most, longest) = (OwnerSettings::MAX_GROUPS, OwnerSettings::MAX_GROUP_BYTES);
    let is_name =
        |name: &String| (1..=longest).contains(&name.len()) && !name.contains(char::is_control);
    let cause = if groups.len() > most {
        format!("may be at most {most}")
    } else if !groups.keys().all(is_name) {
        format!("must have names of 1 to {longest} bytes, without control characters")
    } else if groups.values().any(|role| *role == api::Role::Admin) {
        "must be viewers, editors or managers; --oidc-admin-group names the admins".to_owned()
    } else {
        return Ok(groups
            .iter()
            .map(|(name, role)| (name.as_str().into(), (*role).into()))
            .collect());
    };
    Err(FieldError::new("groups", cause))
}

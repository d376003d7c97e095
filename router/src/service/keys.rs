//! API keys.

use std::{borrow::Cow, collections::BTreeSet, time::Duration};

use ring::digest::{SHA256, digest};
use terse_api::{FieldError, IssuedKey, Key, KeyPage, KeyQuery, Me, NewKey, Removed};
use terse_model::{
    ApiKey, KeyHash, KeyId, KeyLimits, OwnerName, RegistryCommand, RegistryError, Role, WallTime,
};
use tokio::time::timeout;

use super::{
    Action, Paging, Service, ServiceError,
    cursor::List,
    key_use::last_uses,
    lists::parse_owner,
    owners::TEAMS,
    principal::{Principal, Proof},
    subject::Subject,
};
use crate::clock;

/// A manager can make no key for an owner that has this many, so that it cannot use up the cluster's.
const MAX_KEYS_BY_MANAGER: usize = 1000;

/// The keys that one command revokes.
const REVOKED_AT_ONCE: usize = 1000;

/// A leaked key must be found and revoked even while the range with its last use has no leader.
const LAST_USE_TIMEOUT: Duration = Duration::from_millis(1500);

/// The prefix of every key, by which people and secret scanners can recognise one.
const PREFIX: &str = "terse_";

/// 192 bits: beyond guessing, so that a plain hash protects it, and the key still fits on a line
/// beside a `curl` command.
const RANDOM_BYTES: usize = 24;

/// Generates a random API key.
pub fn new_key() -> String {
    format!("{PREFIX}{}", hex::encode(rand::random::<[u8; RANDOM_BYTES]>()))
}

/// Returns the hash of an API key. Keys are stored and compared only in this form.
pub fn hash_key(key: &str) -> KeyHash {
    KeyHash(digest(&SHA256, key.as_bytes()).as_ref().try_into().expect("SHA-256 is 32 bytes"))
}

/// Truncates a text for a log where it holds a key, as when one is sent instead of its ID.
pub(crate) fn redact_keys(text: &str) -> Cow<'_, str> {
    let ends = text.match_indices(PREFIX).map(|(start, _)| start + PREFIX.len());
    let digits = |end: usize| text[end..].bytes().take_while(u8::is_ascii_hexdigit).count();
    match ends.into_iter().find(|end| digits(*end) >= RANDOM_BYTES) {
        Some(end) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

impl Service<'_> {
    pub fn me(&self) -> Result<Me, ServiceError> {
        self.authorize(Action::ReadMe)?;
        let me = &self.principal;
        Ok(self.describe(|it| it.me(me.actor, (me.owner, me.role), &me.teams, me.expires_at)))
    }

    pub async fn create_key(&self, new: NewKey) -> Result<IssuedKey, ServiceError> {
        self.authorize(Action::CreateKey)?;
        let (owner, role, now) = (parse_owner(&new.owner)?, new.role.into(), clock::wall());
        self.check_holder(&owner, role)?;
        let name = new.name.as_deref().map(check_name).transpose()?.flatten();
        let limits = self.check_limits(&new, now)?;
        self.limit_audited_change()?;
        let subject = {
            let (owner, role) = (Some(redact_keys(owner.as_str()).into_owned()), Some(new.role));
            move |id| [Subject::Key { id, owner: owner.clone(), role }]
        };
        self.audit.begin(subject(None));

        let secret = new_key();
        let hash = hash_key(&secret);
        self.apply_command(RegistryCommand::AddKey { hash, owner, role, name, now, limits })
            .await??;
        let key = self.describe(|describe| Some(describe.key(describe.registry.key(hash)?)));
        let key = key.ok_or_else(|| ServiceError::conflict("the key was revoked at once"))?;
        self.audit.set_subjects(subject(Some(key.id.clone())));
        Ok(IssuedKey::new(secret, key))
    }

    /// Checks that the caller may make a key with this role for this owner.
    fn check_holder(&self, owner: &OwnerName, role: Role) -> Result<(), ServiceError> {
        if *owner == OwnerName::ANONYMOUS {
            return Err(FieldError::new("owner", "is reserved for callers without a key").into());
        }
        if role == Role::Manager {
            self.links.check_version("role", TEAMS)?;
        }
        // In this order, an owner that another call adds meanwhile is no conflict.
        let as_new = self.check_name_is_free("owner", owner);
        let Some(owner) = self.find_owner(owner)? else { return as_new };
        if self.principal.role == Role::Admin {
            return Ok(());
        }
        if role == Role::Admin {
            return Err(ServiceError::Forbidden("only an admin may make an admin's key"));
        }
        if self.with_registry(|it| {
            it.newest_keys(Some(owner), None).nth(MAX_KEYS_BY_MANAGER - 1).is_some()
        }) {
            let detail = format!(
                "the owner has {MAX_KEYS_BY_MANAGER} keys, and only an admin can make more"
            );
            return Err(ServiceError::Conflict(detail));
        }
        Ok(())
    }

    fn check_limits(&self, new: &NewKey, now: WallTime) -> Result<KeyLimits, FieldError> {
        let (field, expires_at) = match (new.expires_at, new.expires_in) {
            (Some(_), Some(_)) => return Err(FieldError::conflict("expires_in", "expires_at")),
            (None, Some(lifetime)) => ("expires_in", Some(now + lifetime)),
            (time, None) => ("expires_at", time.map(WallTime::from)),
        };
        if let Some(end) = expires_at {
            self.links.check_version(field, TEAMS)?;
            (now < end)
                .then_some(())
                .ok_or_else(|| FieldError::new(field, "must be in the future"))?;
        }
        let Principal { role, proof, expires_at: own_end, .. } = self.principal;
        let own_end = own_end.filter(|_| role == Role::Manager && matches!(proof, Proof::Key(_)));
        if own_end.is_some_and(|own| expires_at.is_none_or(|end| own < end)) {
            let cause = "must end the key no later than the manager's key that makes it";
            return Err(FieldError::new(field, cause));
        }
        let Some(hosts) = &new.domains else { return Ok(KeyLimits { expires_at, domains: None }) };
        self.links.check_version("domains", TEAMS)?;
        if Role::from(new.role).includes(Role::Manager) {
            let cause =
                "cannot limit a manager or an admin, who could make a key without the limit";
            return Err(FieldError::new("domains", cause));
        }
        if !(1..=KeyLimits::MAX_DOMAINS).contains(&hosts.len()) {
            let cause = format!("must list 1 to {} hosts", KeyLimits::MAX_DOMAINS);
            return Err(FieldError::new("domains", cause));
        }
        let find = |(index, host): (usize, &String)| {
            self.links.domain_named(self.caller(), Some(host.trim())).map_err(|_| {
                FieldError::new(
                    &format!("domains[{index}]"),
                    "is not one of this service's short domains",
                )
            })
        };
        let domains: BTreeSet<_> = hosts.iter().enumerate().map(find).collect::<Result<_, _>>()?;
        Ok(KeyLimits { expires_at, domains: Some(domains.into_iter().collect()) })
    }

    /// Lists one page of the keys, newest first.
    pub async fn list_keys(&self, query: KeyQuery) -> Result<KeyPage, ServiceError> {
        self.authorize(Action::ListKeys)?;
        let owner = self.selected_owner(&query.owner)?;
        let paging = Paging { limit: query.limit, cursor: query.cursor };
        let after = List::Keys.number(&paging)?.map(|number| KeyId(!number));
        let (keys, next) = self.describe(|describe| {
            let keys = describe.registry.newest_keys(owner, after);
            List::Keys.page(keys.map(|key| (!key.id.0, (key.id, describe.key(key)))), &paging)
        })?;
        let (ids, mut keys): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        if self.links.cluster().version() >= TEAMS
            && let Ok(Ok(times)) = timeout(LAST_USE_TIMEOUT, last_uses(&self.links, ids)).await
        {
            keys.iter_mut()
                .zip(times)
                .for_each(|(key, at)| key.last_used_at = at.map(WallTime::timestamp));
        }
        Ok(KeyPage::new(keys, next))
    }

    pub async fn revoke_key(&self, id: &str) -> Result<(), ServiceError> {
        self.authorize(Action::RevokeKey)?;
        let id = KeyId(id.parse().map_err(|_| RegistryError::NoSuchKey)?);
        let key = self.key_with(id);
        let (owner, role) = key.clone().map(|key| (key.owner, key.role)).unzip();
        self.audit.begin([Subject::Key { id: Some(id.to_string()), owner, role }]);
        // A command is sent even for an unknown key, since a retry must wait until every router has
        // the change.
        if key.is_none() && self.principal.role != Role::Admin {
            self.apply_command(RegistryCommand::RevokeKeys(Vec::new())).await??;
            return Err(RegistryError::NoSuchKey.into());
        }
        self.check_admin_keys(|key| key.id == id)?;
        Ok(self.apply_command(RegistryCommand::RevokeKey(id)).await??)
    }

    /// Revokes all keys of an owner.
    pub async fn revoke_keys_of(&self, name: &str) -> Result<Removed, ServiceError> {
        self.authorize(Action::RevokeKeys)?;
        self.links.check_version("owner", TEAMS)?;
        let owner = self.owner_named(name)?;
        self.check_admin_keys(|key| key.owner == owner)?;
        let name = redact_keys(name.trim()).into_owned();
        self.audit.begin([Subject::Key { id: None, owner: Some(name), role: None }]);
        let mut revoked = 0;
        loop {
            let ids: Vec<_> = self.with_registry(|registry| {
                registry
                    .newest_keys(Some(owner), None)
                    .take(REVOKED_AT_ONCE)
                    .map(|it| it.id)
                    .collect()
            });
            let count = ids.len() as u64;
            // The last, empty command waits for what an earlier attempt has revoked.
            self.apply_command(RegistryCommand::RevokeKeys(ids)).await??;
            if count == 0 {
                return Ok(Removed::new(revoked));
            }
            revoked += count;
        }
    }

    /// Fails if admin keys are among the `doomed`, and the caller is no admin or none would be left
    /// that still works.
    fn check_admin_keys(&self, doomed: impl Fn(&ApiKey) -> bool) -> Result<(), ServiceError> {
        self.with_registry(|registry| {
            let works =
                |key: &ApiKey| !key.has_expired(clock::wall()) && !registry.is_disabled(key.owner);
            if !registry.admin_keys().any(&doomed) {
                Ok(())
            } else if self.principal.role != Role::Admin {
                Err(ServiceError::Forbidden("only an admin may revoke an admin's key"))
            } else if registry.admin_keys().any(|key| !doomed(key) && works(key)) {
                Ok(())
            } else {
                Err(RegistryError::LastAdminKey.into())
            }
        })
    }

    pub fn read_key(&self, id: &str) -> Result<Key, ServiceError> {
        self.authorize(Action::ListKeys)?;
        let key = id.parse().ok().and_then(|id| self.key_with(KeyId(id)));
        Ok(key.ok_or(RegistryError::NoSuchKey)?)
    }

    /// Returns a key, unless it is hidden from the caller.
    fn key_with(&self, id: KeyId) -> Option<Key> {
        let is_seen =
            |key: &ApiKey| self.principal.role == Role::Admin || key.owner == self.owner();
        self.describe(|it| {
            it.registry.key_with_id(id).filter(|key| is_seen(key)).map(|key| it.key(key))
        })
    }
}

fn check_name(name: &str) -> Result<Option<String>, FieldError> {
    let (name, limit) = (name.trim(), ApiKey::MAX_NAME_BYTES);
    if name.len() > limit || name.contains(char::is_control) {
        let cause = format!("must be at most {limit} bytes, without control characters");
        return Err(FieldError::new("name", cause));
    }
    Ok((!name.is_empty()).then(|| name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_and_a_word_like_one_is_not() {
        let path = format!("/terse_x/keys/{}/more", new_key());
        assert_eq!(redact_keys(&path), "/terse_x/keys/terse_…");
        assert_eq!(redact_keys("/terse_2030"), "/terse_2030");
    }
}

//! Who a caller is, and what it may do, once its key or its session has been checked.

use std::collections::BTreeMap;

use terse_model::{ApiKey, DomainId, KeyHash, OwnerId, Registry, Role, WallTime};
use terse_protocol::{Actor, AuxId, Session};

use super::{Action, Permission, ServiceError};

pub(super) const OWNER_DISABLED: ServiceError = ServiceError::Forbidden("this owner is disabled");
pub(super) const NO_TEAM: ServiceError = ServiceError::Forbidden(
    "none of your groups has a role in an owner that is enabled; ask an admin for access",
);

/// An authenticated caller.
pub(super) struct Principal {
    pub actor: Actor,
    pub owner: OwnerId,
    pub role: Role,
    /// The only domains whose links it reaches.
    pub domains: Option<Box<[DomainId]>>,
    /// A person's role in each of their owners.
    pub teams: Vec<(OwnerId, Role)>,
    pub expires_at: Option<WallTime>,
    pub proof: Proof,
}

/// What a caller has presented.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proof {
    None,
    Key(KeyHash),
    Session(AuxId),
}

impl Principal {
    pub fn anonymous(action: Action, registry: &Registry) -> Result<Self, ServiceError> {
        if action.permission() != Permission::Nothing && registry.is_disabled(OwnerId::ANONYMOUS) {
            return Err(ServiceError::NoKey);
        }
        Ok(Self {
            actor: Actor::Anonymous,
            owner: OwnerId::ANONYMOUS,
            role: Role::Editor,
            domains: None,
            teams: Vec::new(),
            expires_at: None,
            proof: Proof::None,
        })
    }

    pub fn of_key(key: &ApiKey, registry: &Registry, now: WallTime) -> Result<Self, ServiceError> {
        if key.has_expired(now) {
            return Err(ServiceError::Expired("the API key has expired"));
        }
        if registry.is_disabled(key.owner) {
            return Err(OWNER_DISABLED);
        }
        Ok(Self {
            actor: Actor::Key(key.id),
            owner: key.owner,
            role: key.role,
            domains: key.limits.domains.clone(),
            teams: Vec::new(),
            expires_at: key.limits.expires_at,
            proof: Proof::Key(key.hash),
        })
    }

    /// A person who has lost the owner that they act as may only look at `/me`, switch, and sign
    /// out. Any other call would act on an owner that they did not mean.
    pub fn of_session(
        (id, session, expires_at): (AuxId, &Session, WallTime),
        teams: Vec<(OwnerId, Role)>,
        action: Action,
    ) -> Result<Self, ServiceError> {
        let (owner, role) = match teams.iter().find(|(owner, _)| *owner == session.owner) {
            _ if action == Action::EndSession => (session.owner, Role::Viewer),
            Some(chosen) => *chosen,
            None if teams.is_empty() => return Err(NO_TEAM),
            None if matches!(action, Action::ReadMe | Action::SwitchOwner) => teams[0],
            None => {
                let detail = "the owner that you act as is disabled or no longer yours; switch to another, as with `terse switch`";
                return Err(ServiceError::Forbidden(detail));
            }
        };
        let (actor, proof) = (Actor::Person(session.person), Proof::Session(id));
        Ok(Self { actor, owner, role, domains: None, teams, expires_at: Some(expires_at), proof })
    }

    pub fn authorize(&self, action: Action, allows_anonymous: bool) -> Result<(), ServiceError> {
        let permission = action.permission();
        let detail = match permission {
            _ if self.proof == Proof::None && permission.is_met_without_key(allows_anonymous) => {
                return Ok(());
            }
            _ if self.proof == Proof::None => return Err(ServiceError::NoKey),
            _ if self.domains.is_some() && action.spans_domains() => {
                "this covers all domains, and the key is limited to some"
            }
            _ if permission.is_met_by(self.role) => return Ok(()),
            Permission::Admin => "this takes the role admin",
            Permission::Manager => "this takes the role manager or admin",
            _ => "a viewer cannot change anything, or see webhooks",
        };
        Err(ServiceError::Forbidden(detail))
    }
}

/// Returns the highest role that `groups` give in each enabled owner, in the order of the names. An
/// admin of the cluster is one in each of them, and has the owner `admin` first.
pub(super) fn teams_of(
    groups: &[String],
    admin_groups: &[String],
    registry: &Registry,
) -> Vec<(OwnerId, Role)> {
    let is_admin = groups.iter().any(|group| admin_groups.contains(group));
    let mut teams = BTreeMap::new();
    for (owner, role) in groups.iter().flat_map(|group| registry.roles_of_group(group)) {
        if owner.settings.disabled || (is_admin && owner.id == OwnerId::ADMIN) {
            continue;
        }
        let role = if is_admin { Role::Admin } else { role };
        let (_, best) = teams.entry((owner.name.folded(), owner.id)).or_insert((owner.id, role));
        if role.includes(*best) {
            *best = role;
        }
    }
    is_admin
        .then_some((OwnerId::ADMIN, Role::Admin))
        .into_iter()
        .chain(teams.into_values())
        .collect()
}

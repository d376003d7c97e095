//! Stores people's sessions, and checks them with the identity provider when that is due.
//!
//! A session is an auxiliary record in a range, and every request reads it from that range's leader.
//! So it works on any router, and it ends everywhere once its record is deleted.

use std::time::Duration;

use ring::hmac;
use terse_model::WallTime;
use terse_protocol::{AuxBody, AuxId, AuxRecord, Session};
use tokio::time::sleep;

use super::{ServiceError, keys::new_key};
use crate::{
    clock,
    cluster::UnavailableReason,
    config::Sealer,
    links::Links,
    oidc::{Provider, ProviderError, Tokens},
};

/// A session ends after this long, whatever the provider says.
pub(crate) const SESSION_LIFETIME: Duration = Duration::from_hours(7 * 24);

/// How long other routers leave a check to the one that has begun it: the provider's discovery,
/// keys, token and user information, each at its timeout.
const CHECK_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_EVERY: Duration = Duration::from_millis(25);

/// A person's groups beyond this many are kept only if they give a role.
const MAX_GROUPS: usize = 256;

/// A token is an API key with this ending, so that logs and secret scanners treat both alike.
const TOKEN_SUFFIX: &str = "_session";

pub(super) const ENDED: ServiceError =
    ServiceError::Expired("the session has ended; sign in again, as with `terse login`");

pub(crate) fn is_session_token(text: &str) -> bool {
    text.ends_with(TOKEN_SUFFIX)
}

/// The secret by which a browser or a command line proves that a session is its own.
#[derive(Clone, Copy)]
pub(super) struct Token<'a>(&'a str);

impl<'a> Token<'a> {
    pub fn generate() -> String {
        new_key() + TOKEN_SUFFIX
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        is_session_token(text).then_some(Self(text))
    }

    fn derive(self, purpose: &str) -> [u8; 32] {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes());
        hmac::sign(&key, purpose.as_bytes()).as_ref().try_into().expect("SHA-256 is 32 bytes")
    }

    pub fn id(self) -> AuxId {
        let hash = self.derive("id");
        AuxId::of_session(u128::from_be_bytes(*hash.first_chunk().expect("it is longer")))
    }

    pub fn seal(self, tokens: &Tokens) -> Vec<u8> {
        Sealer::new([self.derive("key")]).seal("tokens", tokens, WallTime(i64::MAX))
    }

    fn open(self, sealed: &[u8]) -> Option<Tokens> {
        Sealer::new([self.derive("key")]).open("tokens", sealed, WallTime(0))
    }
}

/// A session as it was read, with the record that a change must replace.
pub(super) struct StoredSession {
    pub id: AuxId,
    pub session: Session,
    record: AuxRecord,
}

impl StoredSession {
    /// Returns `None` unless the record is a session that has not expired.
    pub fn of(id: AuxId, record: Option<AuxRecord>) -> Option<Self> {
        let record = record.filter(|record| Some(clock::wall()) < record.until)?;
        let AuxBody::Session(session) = &record.body else { return None };
        Some(Self { id, session: Session::clone(session), record })
    }

    pub fn expires_at(&self) -> WallTime {
        self.session.created_at + SESSION_LIFETIME
    }
}

/// One worker's access to the sessions.
#[derive(Clone, Copy)]
pub(super) struct SessionStore<'a>(pub &'a Links);

impl SessionStore<'_> {
    pub async fn read(self, id: AuxId) -> Result<Option<StoredSession>, UnavailableReason> {
        Ok(StoredSession::of(id, self.0.client.read_aux(id).await?))
    }

    fn record(self, session: Session) -> AuxRecord {
        let (written_by, until) =
            (self.0.client.next_request(), session.created_at + SESSION_LIFETIME);
        AuxRecord { written_by, until: Some(until), body: AuxBody::Session(session.into()) }
    }

    pub async fn create(self, token: Token<'_>, session: Session) -> Result<(), ServiceError> {
        Ok(self.0.swap(token.id(), None, Some(self.record(session))).await.map(drop)?)
    }

    /// Tries once to store a changed session. Returns whether it did, and what is stored now.
    async fn replace(
        self,
        stored: &StoredSession,
        session: Session,
    ) -> Result<(bool, StoredSession), ServiceError> {
        let new = self.record(session);
        let found =
            self.0.swap(stored.id, Some(stored.record.written_by), Some(new.clone())).await?;
        Ok((found == Some(new), StoredSession::of(stored.id, found).ok_or(ENDED)?))
    }

    /// Applies `change`, on top of any that others make meanwhile.
    pub async fn update(
        self,
        mut stored: StoredSession,
        change: impl Fn(&mut Session),
    ) -> Result<StoredSession, ServiceError> {
        loop {
            let mut session = stored.session.clone();
            change(&mut session);
            let is_done;
            (is_done, stored) = self.replace(&stored, session).await?;
            if is_done {
                return Ok(stored);
            }
        }
    }

    pub async fn end(self, stored: StoredSession) -> Result<(), ServiceError> {
        let mut found = Some(stored.record);
        while let Some(record) = found {
            found = self.0.swap(stored.id, Some(record.written_by), None).await?;
        }
        Ok(())
    }

    /// Returns the session of `token`, as the provider has lately confirmed it.
    pub async fn confirmed(
        self,
        token: Token<'_>,
        provider: &Provider,
    ) -> Result<StoredSession, ServiceError> {
        let (began, mut stored) = (clock::wall(), self.read(token.id()).await?.ok_or(ENDED)?);
        let mut has_waited = false;
        while stored.session.checked_at + provider.settings.recheck <= began {
            let now = clock::wall();
            if stored.session.checking_until > Some(now) {
                sleep(POLL_EVERY).await;
                (stored, has_waited) = (self.read(stored.id).await?.ok_or(ENDED)?, true);
            } else if has_waited && stored.session.checking_until.is_none() {
                // Each waiting request would otherwise wait for the provider's timeout in turn.
                let outage = ProviderError::Outage("it has just failed to answer".to_owned());
                return Err(outage.into());
            } else {
                let checking_until = Some(now + CHECK_TIMEOUT);
                let is_ours;
                (is_ours, stored) = self
                    .replace(&stored, Session { checking_until, ..stored.session.clone() })
                    .await?;
                if is_ours {
                    return self.check(token, stored, provider).await;
                }
            }
        }
        Ok(stored)
    }

    async fn check(
        self,
        token: Token<'_>,
        stored: StoredSession,
        provider: &Provider,
    ) -> Result<StoredSession, ServiceError> {
        let mut tokens = token.open(&stored.session.provider_tokens).ok_or(ENDED)?;
        let (now, groups) = (clock::wall(), provider.recheck(&mut tokens).await);
        if let Err(error @ ProviderError::Refused(_)) = &groups {
            tracing::info!(person = %stored.session.person, "a session ends: {error}");
            self.end(stored).await?;
            return Err(ENDED);
        }
        let groups = groups.map(|groups| self.groups_to_keep(groups, provider));
        let record = |session: &mut Session| {
            (session.checking_until, session.provider_tokens) = (None, token.seal(&tokens));
            if let Ok(groups) = &groups {
                (session.checked_at, session.groups) = (now, groups.clone());
            }
        };
        let stored = self.update(stored, record).await?;
        Ok(groups.map(|_| stored)?)
    }

    pub fn groups_to_keep(self, mut groups: Vec<String>, provider: &Provider) -> Vec<String> {
        let registry = self.0.cluster().registry.load();
        let mut others = 0..MAX_GROUPS;
        groups.retain(|group| {
            provider.settings.admin_groups.contains(group)
                || registry.roles_of_group(group).next().is_some()
                || others.next().is_some()
        });
        groups
    }
}

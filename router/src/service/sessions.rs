//! Signing in through the identity provider, and listing and ending sessions.

use std::time::Duration;

use futures_util::future::try_join_all;
use ring::digest::{SHA256, digest};
use terse_api::{
    self as api, FieldError, IssuedSession, MAX_PAGE, Me, MePatch, NewSession, Removed,
    SessionPage, SessionQuery,
};
use terse_model::RegistryCommand;
use terse_protocol::{AuxId, AuxKind, Cursor, Item, Query, Session};
use url::Url;

use super::{
    Action, Paging, Service, ServiceError,
    cursor::List,
    lists::parse_owner,
    owners::TEAMS,
    principal::{NO_TEAM, Proof, teams_of},
    session_store::{ENDED, SessionStore, StoredSession, Token},
    subject::Subject,
};
use crate::{
    clock,
    cluster::UnavailableReason,
    oidc::{Attempt, Provider, SignedIn},
};

/// The time that a person has to bring a code from the browser to the command line.
const CODE_LIFETIME: Duration = Duration::from_secs(300);
const CODE: &str = "sign-in code";

const NO_SESSION: ServiceError = ServiceError::NotFound("no session has this ID");

impl Service<'_> {
    fn provider(&self) -> Result<&Provider, ServiceError> {
        let provider = self.state.shared.provider.as_ref();
        let provider = provider.ok_or(ServiceError::NotFound("single sign-on is not set up"))?;
        self.links.check_version("single sign-on", TEAMS)?;
        Ok(provider)
    }

    fn sessions(&self) -> SessionStore<'_> {
        SessionStore(&self.links)
    }

    /// Returns the provider's URL at which a sign-in goes on.
    pub async fn begin_sign_in(&self, redirect_url: Url) -> Result<(Url, Attempt), ServiceError> {
        self.authorize(Action::BeginSignOn)?;
        Ok(self.provider()?.begin(redirect_url).await?)
    }

    /// Begins the session of whoever the provider vouches for, and returns its token.
    pub async fn finish_sign_in(
        &self,
        attempt: Attempt,
        code: &str,
        is_for_command_line: bool,
    ) -> Result<String, ServiceError> {
        self.authorize(Action::SingleSignOn)?;
        // Anybody can make this router call the provider, so failures count as guesses.
        let limits = &self.state.shared.limits;
        limits.may_guess(self.client.into())?;
        let (provider, now) = (self.provider()?, clock::wall());
        let signed_in = provider.finish(attempt, code).await;
        let SignedIn { identity, name, groups, tokens } =
            signed_in.inspect_err(|_| _ = limits.miss(self.client.into()))?;
        self.audit.set_person(&name);
        let admin_groups = &provider.settings.admin_groups;
        let teams = self.with_registry(|registry| teams_of(&groups, admin_groups, registry));
        let (owner, _) = *teams.first().ok_or(NO_TEAM)?;
        self.with_registry(|registry| self.audit.set_owner(registry.owner(owner)));

        let known = || self.with_registry(|registry| registry.person_with(identity).cloned());
        if known().is_none_or(|person| person.name != name) {
            self.apply_command(RegistryCommand::PutPerson((identity, name))).await??;
        }
        let secret = Token::generate();
        let token = Token::parse(&secret).expect("it is one");
        let session = Session {
            person: known().ok_or(UnavailableReason::NoLeader)?.id,
            groups: self.sessions().groups_to_keep(groups, provider),
            owner,
            is_for_command_line,
            created_at: now,
            checked_at: now,
            checking_until: None,
            provider_tokens: token.seal(&tokens),
        };
        self.audit.begin([Subject::session(token.id())]);
        self.sessions().create(token, session).await?;
        Ok(secret)
    }

    /// Returns a code that gives `token` to the program that knows the verifier of `challenge`. As
    /// in PKCE, the code alone is of no use to whoever sees it in a browser's history.
    pub fn code_for(&self, token: &str, challenge: &str) -> String {
        let until = clock::wall() + CODE_LIFETIME;
        self.state.shared.settings.sealer.seal_as_text(CODE, &(token, challenge), until)
    }

    pub fn create_session(&self, new: &NewSession) -> Result<IssuedSession, ServiceError> {
        self.authorize(Action::CreateSession)?;
        self.provider()?;
        let sealer = &self.state.shared.settings.sealer;
        let opened = sealer.open_text::<(String, String)>(CODE, new.code.trim(), clock::wall());
        let challenge = hex::encode(digest(&SHA256, new.verifier.as_bytes()));
        let (token, _) = opened.filter(|(_, wanted)| *wanted == challenge).ok_or_else(|| {
            FieldError::new("code", "is cut short, has expired, or is from another sign-in")
        })?;
        Ok(IssuedSession::new(token))
    }

    /// Makes the caller's session act as another of the person's owners.
    pub async fn switch_owner(&self, MePatch { owner }: MePatch) -> Result<Me, ServiceError> {
        self.authorize(Action::SwitchOwner)?;
        let (principal, name) = (&self.principal, parse_owner(&owner)?);
        let Proof::Session(id) = principal.proof else {
            return Err(ServiceError::Forbidden("a key has one owner; only a person can switch"));
        };
        let wanted = self.with_registry(|registry| registry.owner_named(&name).map(|it| it.id));
        let team = principal.teams.iter().find(|(owner, _)| Some(*owner) == wanted);
        let team =
            *team.ok_or(ServiceError::Forbidden("owner: is not one in which you have a role"))?;
        let stored = self.sessions().read(id).await?.ok_or(ENDED)?;
        self.sessions().update(stored, |session| session.owner = team.0).await?;
        Ok(self.describe(|it| it.me(principal.actor, team, &principal.teams, principal.expires_at)))
    }

    pub async fn list_sessions(&self, query: SessionQuery) -> Result<SessionPage, ServiceError> {
        self.authorize(Action::ListSessions)?;
        let paging = Paging { limit: query.limit, cursor: query.cursor };
        let after =
            List::Sessions.position(paging.cursor.as_deref(), |bytes| Some(Cursor(bytes)))?;
        let (sessions, next) =
            self.sessions_of(query.person.as_deref(), after, paging.limit()?).await?;
        let sessions = sessions.iter().map(|stored| self.show_session(stored)).collect();
        Ok(SessionPage::new(sessions, next.map(|Cursor(bytes)| List::Sessions.cursor(&bytes))))
    }

    /// Ends the caller's own session, or for an admin any.
    pub async fn end_session(&self, id: &str) -> Result<(), ServiceError> {
        self.authorize(Action::EndSession)?;
        let id = match (id, self.principal.proof) {
            (api::Session::CURRENT, Proof::Session(own)) => own,
            (api::Session::CURRENT, _) => return Err(NO_SESSION),
            _ => {
                self.authorize(Action::EndSessions)?;
                AuxId::of_session(u128::from_str_radix(id, 16).map_err(|_| NO_SESSION)?)
            }
        };
        self.links.check_version("session", TEAMS)?;
        let stored = self.sessions().read(id).await?.ok_or(NO_SESSION)?;
        self.audit.begin([Subject::session(id)]);
        self.sessions().end(stored).await
    }

    /// Ends all sessions of the people with this name.
    pub async fn end_sessions_of(&self, person: &str) -> Result<Removed, ServiceError> {
        self.authorize(Action::EndSessions)?;
        let (mut after, mut ended) = (None, Vec::new());
        loop {
            let sessions;
            (sessions, after) = self.sessions_of(Some(person), after, MAX_PAGE).await?;
            ended.extend(sessions.iter().map(|stored| stored.id));
            self.audit.begin(ended.iter().copied().map(Subject::session));
            try_join_all(sessions.into_iter().map(|stored| self.sessions().end(stored))).await?;
            if ended.is_empty() {
                return Err(ServiceError::NotFound(
                    "no session is of a person with this whole name",
                ));
            }
            if after.is_none() {
                return Ok(Removed::new(ended.len() as u64));
            }
        }
    }

    /// Returns up to `limit` sessions of one person or of all. It goes on until it has found any.
    async fn sessions_of(
        &self,
        person: Option<&str>,
        mut after: Option<Cursor>,
        limit: usize,
    ) -> Result<(Vec<StoredSession>, Option<Cursor>), ServiceError> {
        self.links.check_version("session", TEAMS)?;
        let (query, person) =
            (Query::AuxRecords(AuxKind::Session(())), person.map(|it| it.trim().to_lowercase()));
        let is_wanted = |stored: &StoredSession| {
            person
                .as_ref()
                .is_none_or(|name| *name == self.show_session(stored).person.to_lowercase())
        };
        loop {
            let items;
            (items, after) = self.links.client.gather(&query, after, limit, false, 0).await?;
            let sessions = items.into_iter().filter_map(|item| match item {
                Item::AuxRecord(id, record) => {
                    StoredSession::of(id, Some(record)).filter(is_wanted)
                }
                _ => None,
            });
            let sessions = Vec::from_iter(sessions);
            if !sessions.is_empty() || after.is_none() {
                return Ok((sessions, after));
            }
        }
    }

    fn show_session(&self, stored: &StoredSession) -> api::Session {
        self.describe(|describe| describe.session(stored.id, &stored.session, stored.expires_at()))
    }
}

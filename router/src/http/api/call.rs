//! What every API call passes first: the key, and room for it.

use std::{sync::Arc, time::Duration};

use axum::extract::Request;
use http::{StatusCode, header, request::Parts};
use ring::digest::{SHA256, digest};
use terse_model::{BaseUrl, KeyHash, OwnerId, Role, api::FieldError};

use super::{body, problem::Problem, room::Room};
use crate::{
    clock,
    cluster::Cause,
    links::Caller,
    worker::{Session, Worker},
};

/// How long after renewals began to fail a call still waits for the meta group's lease. It is
/// enough for two elections.
const LEASE_PATIENCE: Duration = Duration::from_secs(3);

/// API keys are stored and compared only as this.
pub fn hash_key(key: &str) -> KeyHash {
    KeyHash(digest(&SHA256, key.as_bytes()).as_ref().try_into().expect("SHA-256 is 32 bytes"))
}

pub(super) struct Call<'a> {
    pub session: &'a Session,
    pub base_url: Arc<BaseUrl>,
    owner: OwnerId,
    role: Role,
    scan: bool,
    allow_private: bool,
    pub room: Room,
}

impl<'a> Call<'a> {
    /// Also reads the body, but only for a caller with a key.
    pub async fn admit(
        worker: &'a Worker,
        request: Request,
        max_body: usize,
    ) -> Result<(Self, Vec<u8>), Problem> {
        let (head, body) = request.into_parts();
        let session = worker.session()?;
        let (owner, role) = authenticate(session, &head).await?;
        // To ignore `?domain=` would be to act on another link than the one meant.
        if head
            .uri
            .query()
            .is_some_and(|query| query.split('&').any(|pair| pair.starts_with("domain=")))
        {
            return Err(FieldError::new(
                "domain",
                "cannot be chosen: there is only the default domain",
            )
            .into());
        }
        let (body, room) = body::read(body, max_body, &worker.api_room).await?;
        let (base_url, allow_private) = (base_url(worker, &head), worker.shared.allow_private);
        let scan = worker.shared.scanner.is_some();
        Ok((Self { session, base_url, owner, role, scan, allow_private, room }, body))
    }

    pub fn caller(&self) -> Caller<'_> {
        let Self { owner, role, allow_private, scan, .. } = *self;
        Caller { owner, role, base_url: &self.base_url, allow_private, scan }
    }
}

async fn authenticate(session: &Session, head: &Parts) -> Result<(OwnerId, Role), Problem> {
    let refuse = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
    let credentials = head
        .headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, key)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
    else {
        return Err(refuse("send an API key, as `Authorization: Bearer KEY`"));
    };
    // Without the lease, the key might have been revoked.
    let cluster = session.cluster();
    if !cluster.is_current(clock::now()) {
        session.nodes.check_majority(&cluster.meta, true)?;
        if !session.wait_until_current(LEASE_PATIENCE).await {
            return Err(Cause::NoLeader.into());
        }
    }
    let known = cluster.registry.load().key(hash_key(key.trim())).map(|key| (key.owner, key.role));
    known.ok_or_else(|| refuse("the API key is not known"))
}

fn base_url(worker: &Worker, head: &Parts) -> Arc<BaseUrl> {
    let host = head.uri.authority().map(|authority| authority.as_str());
    let host = host.or_else(|| head.headers.get(header::HOST)?.to_str().ok()).unwrap_or("");
    let mut last = worker.last_host.lock();
    last.take_if(|(last_host, _)| last_host != host);
    let (_, url) = last.get_or_insert_with(|| {
        let url = worker.shared.base_url.clone();
        (host.to_owned(), Arc::new(url.unwrap_or_else(|| worker.shared.ports.public_url(host))))
    });
    url.clone()
}

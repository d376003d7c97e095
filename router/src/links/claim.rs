//! Claims, by which routers agree on the one link that a request makes.
//!
//! A claim lives in the range of its own hash, and holds a [`Promise`]: the exact write that makes
//! the link. It is stored first. Whoever finds it makes that write, which is safe any number of
//! times, so a router that dies in between leaves nothing to repair.

use std::time::Duration;

use ring::digest::{SHA256, digest};
use serde::Serialize;
use terse_model::{Claim, Note, NoteBody, NoteId, OwnerId, Promise, Record, RequestId, WallTime};
use terse_wire::codec;

use super::{LinkError, courier::Courier, draft::Draft};
use crate::{clock, cluster::Cause};

const KEYS_KEPT_FOR: Duration = Duration::from_hours(24);

pub(super) type Fingerprint = [u8; 16];

/// Claims are found by it, so what goes in is part of the stored format.
pub(super) fn fingerprint(value: &impl Serialize) -> Fingerprint {
    *digest(&SHA256, &codec::encode(value)).as_ref().first_chunk().expect("SHA-256 is longer")
}

pub(super) fn of_reuse(asked: Fingerprint) -> NoteId {
    NoteId::of_claim(u128::from_be_bytes(asked))
}

/// For the call as a whole, or for an item of its batch.
pub(super) fn of_key(owner: OwnerId, key: &str, item: Option<usize>) -> NoteId {
    NoteId::of_claim(u128::from_be_bytes(fingerprint(&("idempotency", owner, key, item))))
}

impl Courier<'_> {
    /// Stores `claim` if the one with the stamp `over` stands, or none. Returns what stands then.
    async fn stake(
        &self,
        id: NoteId,
        over: Option<RequestId>,
        claim: Claim,
        until: Option<WallTime>,
    ) -> Result<Option<(RequestId, Claim)>, Cause> {
        self.check_time()?;
        let note = Note { stamp: self.session.next_request(), until, body: NoteBody::Claim(claim) };
        // A claim alone changes nothing that anybody can see.
        let standing = self.swap(id, over, Some(note)).await.map_err(|failure| failure.cause)?;
        Ok(standing.and_then(|Note { stamp, body, .. }| match body {
            NoteBody::Claim(claim) => Some((stamp, claim)),
            _ => None,
        }))
    }

    /// The promise that an idempotency key stands for: an earlier one unless that has `failed`.
    pub async fn claim_key(
        &self,
        id: NoteId,
        fingerprint: Fingerprint,
        offer: Option<&Promise>,
        failed: &[RequestId],
    ) -> Result<Option<Promise>, LinkError> {
        let (mut over, until) = (None, Some(clock::wall() + KEYS_KEPT_FOR));
        loop {
            over = match self
                .stake(id, over, Claim { fingerprint, promise: offer.cloned() }, until)
                .await?
            {
                Some((_, claim)) if claim.fingerprint != fingerprint => {
                    return Err(LinkError::KeyReused);
                }
                Some((stamp, Claim { promise: Some(promise), .. }))
                    if failed.contains(&promise.request) =>
                {
                    Some(stamp)
                }
                Some((_, claim)) => return Ok(claim.promise),
                None => None,
            };
        }
    }

    /// The promise of a link that will do for the draft, with its record if it has been made.
    pub async fn claim_reuse(
        &self,
        (id, window): (NoteId, Duration),
        draft: &Draft,
        offer: &Promise,
    ) -> Result<(Promise, Option<Record>), Cause> {
        let (mut over, until) = (None, draft.expiry(offer.made_at));
        loop {
            let claim = Claim { fingerprint: Fingerprint::default(), promise: Some(offer.clone()) };
            let standing = self.stake(id, over, claim, until).await?;
            over = standing.as_ref().map(|(stamp, _)| *stamp);
            let Some(promise) = standing.and_then(|(_, claim)| claim.promise) else { continue };
            if promise == *offer {
                return Ok((promise, None));
            }
            let now = clock::wall();
            if now >= promise.made_at + window
                || draft.expiry(promise.made_at).is_some_and(|end| end <= now)
            {
                continue;
            }
            match self.session.read(&promise.key, self.deadline).await? {
                found if promise.is_open(found.as_ref()) => return Ok((promise, None)),
                Some(record)
                    if promise.has_made(&record)
                        && record.version == promise.version()
                        && record.visits_left() != Some(0) =>
                {
                    return Ok((promise, Some(record)));
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Routers of two releases must find each other's claims.
    #[test]
    fn golden_id() {
        let id = of_key(OwnerId(5), "order-17", Some(3));
        assert_eq!(format!("{}{:016x}", id.position, id.rest), "30cef219d879ecdabdec914e2a279ae4");
    }
}

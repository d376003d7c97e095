//! Creates links, singly or in batches.

use futures_util::future::join_all;
use terse_api::{FieldError, MAX_PASSWORDS, NewLink};
use terse_model::{DomainId, Key, Length, Link, Origin, RequestId, Version};
use terse_protocol::{Actor, Authors, AuxId, Claim, Record, WriteIntent, clicks::Incarnation};

use super::{
    Caller, Links, ServiceError, StoredLink,
    batch_claim::ClaimedBatch,
    claim,
    operation::Operation,
    validate::{Naming, ValidatedLink},
};
use crate::{
    clock,
    cluster::{LinkPermit, NoId, Unavailable},
    time_slice::TimeSlice,
};

/// The link with which a create is answered.
pub(crate) struct Created {
    pub stored: StoredLink,
    /// False if the link was reused, or made by an earlier call with the same idempotency key.
    pub is_new: bool,
}

impl Links {
    pub async fn create(
        &self,
        caller: Caller<'_>,
        new: NewLink,
        idempotency_key: Option<&str>,
    ) -> Result<Created, ServiceError> {
        let validated = self.validate(caller, new, idempotency_key.is_some()).await?;
        let claim_id = idempotency_key.map(|key| claim::id_for_key(caller.owner, key, None));
        Operation::new(self, caller.author).create(caller, &validated, claim_id, None).await
    }

    /// Returns a result for each link, in order. One that fails does not stop the rest.
    pub async fn create_batch(
        &self,
        caller: Caller<'_>,
        links: Vec<Result<NewLink, FieldError>>,
        idempotency_key: Option<&str>,
    ) -> Result<Vec<Result<Created, ServiceError>>, ServiceError> {
        let batch_claim = idempotency_key.map(|key| {
            (claim::id_for_key(caller.owner, key, None), claim::fingerprint_batch(&links))
        });
        let (mut validated_links, mut passwords) =
            (Vec::with_capacity(links.len()), PasswordBudget::default());
        let mut slice = TimeSlice::begin();
        for new in links {
            let validated = match new.and_then(|new| passwords.take(&new.password).map(|()| new)) {
                Ok(new) => self.validate(caller, new, idempotency_key.is_some()).await,
                Err(error) => Err(error.into()),
            };
            validated_links.push(validated);
            slice.yield_if_expired().await;
        }

        let operation = &Operation::for_batch(self, caller.author);
        let claimed = match batch_claim {
            Some((id, fingerprint)) => {
                operation.claim_batch(id, fingerprint, &validated_links).await?
            }
            None => None,
        };
        let claimed = claimed.as_ref();
        let create = |(item, validated): (usize, Result<ValidatedLink, ServiceError>)| {
            let claim_id =
                idempotency_key.map(|key| claim::id_for_key(caller.owner, key, Some(item)));
            let in_batch = claimed.map(|claimed| (claimed, item));
            async move { operation.create(caller, &validated?, claim_id, in_batch).await }
        };
        Ok(join_all(validated_links.into_iter().enumerate().map(create)).await)
    }
}

impl Operation<'_> {
    /// Creates one link. `in_batch` is the claim of its batch, and its place in that batch.
    async fn create(
        &self,
        caller: Caller<'_>,
        validated: &ValidatedLink,
        claim_id: Option<AuxId>,
        in_batch: Option<(&ClaimedBatch, usize)>,
    ) -> Result<Created, ServiceError> {
        if let Naming::Chosen(alias) = &validated.naming {
            self.check_neighbours(caller, caller.owner, validated.domain, alias).await?;
        }
        if let Some((claimed, item)) = in_batch
            && let Some(intent) = claimed.intent(item, validated)?
            && let Ok(created) = self.perform(caller, validated, &intent, claimed.is_own).await?
        {
            return Ok(created);
        }
        let (mut refused_requests, mut tombstone) = (Vec::new(), None);
        // With `reuse`: the intent of the link that already has this alias and matches the request.
        let mut matching_intent = None::<WriteIntent>;
        loop {
            self.check_time()?;
            let own_intent = match &matching_intent {
                Some(intent) => intent.clone(),
                None => self.new_intent(validated.domain, &validated.naming, tombstone).await?,
            };
            let (intent, existing_record) = if validated.reuse.is_none() && claim_id.is_none() {
                (own_intent.clone(), None)
            } else {
                // Boxed, so that the future of each plain link of a batch stays small.
                Box::pin(self.resolve_claims(validated, claim_id, &own_intent, &refused_requests))
                    .await?
            };
            let is_new = intent == own_intent && matching_intent.is_none();
            // A generated link that exists is returned at once. An alias goes on to repeat its
            // write, which changes nothing but waits until every router's miss filter has it.
            if existing_record.is_some() && intent.origin == Origin::Generated {
                return Ok(Created {
                    stored: StoredLink::of(intent.key, existing_record)?,
                    is_new,
                });
            }
            let found = match self.perform(caller, validated, &intent, is_new).await? {
                Ok(created) => return Ok(created),
                Err(found) => found,
            };
            refused_requests.push(intent.request);
            // If a chosen code has taken the generated one, the loop simply takes the next ID.
            let Some(found) = found.filter(|_| intent.origin.is_chosen()) else { continue };
            // The claim must keep this intent, or a retry could create a second link.
            if claim_id.is_some() && intent.may_be_forgotten_by(&found) {
                return Err(ServiceError::conflict(
                    "alias: has been used again since the first call with this Idempotency-Key",
                ));
            }
            match found.link() {
                Some(link) if matching_intent.is_none() && validated.is_met_by(link, &found) => {
                    matching_intent = Some(WriteIntent::of_record(intent.key, &found, link));
                }
                // Read the claim once more: a concurrent call with this idempotency key may have
                // replaced its intent and revived the alias.
                Some(_) if claim_id.is_some() && refused_requests.len() == 1 => {}
                None if caller.may_revive(&found) => {
                    (tombstone, matching_intent) = (Some(found.version), None);
                }
                _ => return Err(ServiceError::conflict("alias: is taken")),
            }
        }
    }

    /// Makes the write that `intent` describes. The inner error is the record that refused it.
    async fn perform(
        &self,
        caller: Caller<'_>,
        validated: &ValidatedLink,
        intent: &WriteIntent,
        is_new: bool,
    ) -> Result<Result<Created, Option<Box<Record>>>, ServiceError> {
        let permit = match self.admit(caller, caller.owner, validated.domain).await {
            Ok(permit) => permit,
            Err(refusal) => {
                return Box::pin(self.refuse(caller, validated, intent, is_new, refusal)).await;
            }
        };
        let (link, scan) = (|| validated.to_link(intent.created_at), caller.queue_for_scanner);
        let written = self.write(&intent.key, intent.request, intent.action(link()), scan);
        let version = match written.await? {
            Ok(version) => version,
            Err(found) => {
                permit.into_iter().for_each(LinkPermit::refund);
                return Ok(Err(found));
            }
        };
        let current =
            if is_new { None } else { Box::pin(self.read_current(caller, intent)).await? };
        let as_created =
            || StoredLink::as_created(intent, version, link(), caller.actor(self.links));
        Ok(Ok(Created { stored: current.unwrap_or_else(as_created), is_new }))
    }

    /// Takes the place of the write of a link that is not admitted. A request that finds its link
    /// made already still gets it, and one for a code that is in use goes on as after a conflict.
    async fn refuse(
        &self,
        caller: Caller<'_>,
        validated: &ValidatedLink,
        intent: &WriteIntent,
        is_new: bool,
        refusal: ServiceError,
    ) -> Result<Result<Created, Option<Box<Record>>>, ServiceError> {
        if is_new && validated.reuse.is_none() {
            return Err(refusal);
        }
        match self.read(&intent.key).await? {
            Some(record) if intent.has_made(&record) => {
                let link = validated.to_link(intent.created_at);
                let as_created =
                    StoredLink::as_created(intent, intent.version(), link, record.creator());
                let stored = caller.see(&intent.key, Some(record)).unwrap_or(as_created);
                Ok(Ok(Created { stored, is_new: false }))
            }
            Some(record) if record.link().is_some() => Ok(Err(Some(record.into()))),
            _ => Err(refusal),
        }
    }

    /// Returns this call's own write intent, which a stored claim may overrule.
    pub async fn new_intent(
        &self,
        domain: DomainId,
        naming: &Naming,
        tombstone: Option<Version>,
    ) -> Result<WriteIntent, ServiceError> {
        let (code, origin) = match *naming {
            Naming::Chosen(ref chosen) => (chosen.code.clone(), chosen.origin),
            Naming::Generated(shape) => {
                let taken = self.links.client.take_code(shape, domain, self.deadline).await;
                (taken.map_err(|error| no_code(error, shape.length()))?, Origin::Generated)
            }
        };
        let (key, request) = (Key { domain, code }, self.next_request());
        Ok(WriteIntent { key, origin, request, created_at: clock::wall(), tombstone })
    }

    /// Returns the intent that the link's claims hold, with its record if that has been read. The
    /// idempotency key's claim takes precedence, so that all its retries get one answer.
    async fn resolve_claims(
        &self,
        validated: &ValidatedLink,
        claim_id: Option<AuxId>,
        own_intent: &WriteIntent,
        refused_requests: &[RequestId],
    ) -> Result<(WriteIntent, Option<Record>), ServiceError> {
        let (reused, existing_record) = match validated.reuse {
            Some((id, _)) => self.claim_reuse(id, validated, own_intent).await?,
            None => (own_intent.clone(), None),
        };
        let mut intent = reused.clone();
        if let Some(id) = claim_id {
            let claim = Claim { fingerprint: validated.fingerprint, intent: Some(intent) };
            intent = self.claim(id, claim, claim::key_expiry(), refused_requests).await?;
        }
        let is_own_code_in_claim =
            intent == *own_intent || (validated.reuse.is_some() && reused == *own_intent);
        if !is_own_code_in_claim && let Naming::Generated(shape) = validated.naming {
            self.links.client.put_back_code(shape, &own_intent.key);
        }
        let existing_record = existing_record.filter(|_| intent == reused);
        Ok((intent, existing_record))
    }

    /// Reads the link that another call created. Returns `None` if it has since been deleted or
    /// transferred.
    async fn read_current(
        &self,
        caller: Caller<'_>,
        intent: &WriteIntent,
    ) -> Result<Option<StoredLink>, Unavailable> {
        let read = self.read(&intent.key).await;
        let found = read.map_err(|cause| Unavailable { cause, may_have_applied: true })?;
        Ok(caller.see(&intent.key, found.filter(|it| intent.has_made(it))).ok())
    }
}

impl StoredLink {
    fn as_created(intent: &WriteIntent, version: Version, link: Link, creator: Actor) -> Self {
        let WriteIntent { ref key, origin, request, tombstone, .. } = *intent;
        let incarnation = tombstone.map_or(Incarnation::FIRST, |_| Incarnation::begun_by(request));
        let authors = Authors { creator, last: creator };
        Self { key: key.clone(), version, link, origin, visits_used: 0, incarnation, authors }
    }
}

fn no_code(error: NoId, length: Length) -> ServiceError {
    match error {
        NoId::UsedUp => ServiceError::Conflict(format!(
            "length: has no codes left at {length}; ask for a longer one"
        )),
        NoId::Unavailable(cause) => cause.into(),
    }
}

/// Counts a batch's passwords, which are limited because each is slow to hash.
#[derive(Default)]
pub(super) struct PasswordBudget(usize);

impl PasswordBudget {
    pub fn take(&mut self, password: &Option<String>) -> Result<(), FieldError> {
        self.0 += usize::from(password.is_some());
        let cause = || format!("can be set on at most {MAX_PASSWORDS} links of a batch");
        let is_over = password.is_some() && self.0 > MAX_PASSWORDS;
        if is_over { Err(FieldError::new("password", cause())) } else { Ok(()) }
    }
}

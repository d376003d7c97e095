//! Creates, one or a thousand at a time.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use terse_model::{
    Action, Body, Code, Key, Length, Link, Moment, Origin, Record, Version, Write,
    api::{FieldError, NewLink},
};

use super::{Caller, LinkError, PATIENCE, Stored, Written, after};
use crate::{
    blocks::NoId,
    clock,
    cluster::{Cause, Group},
    worker::Session,
};

/// A call to a node is closed at this size, so that it makes a log entry of modest size.
const CALL_BYTES: usize = 256 << 10;

/// A link that is yet to be stored.
struct Draft {
    /// Its place among the results.
    place: usize,
    link: Link,
    naming: Naming,
}

enum Naming {
    Generated(Length),
    /// With the version of its tombstone, once it is known to have been deleted.
    Alias(Code, Option<Version>),
}

/// The writes for one range that travel together.
struct Call {
    range: Arc<Group>,
    writes: Vec<Write>,
    drafts: Vec<(Draft, Code)>,
    bytes: usize,
}

impl Draft {
    fn new(place: usize, new: NewLink, caller: Caller<'_>) -> Result<Self, FieldError> {
        let now = clock::wall();
        let mut link = Link::new(caller.destination(&new.url)?, caller.owner, now);
        link.set_expires_at(
            new.expires_at.map(Into::into).or(new.expires_in.map(|span| after(now, span))),
        );
        link.set_disabled(new.disabled.unwrap_or(false));
        let naming = match (new.alias, new.length) {
            (Some(alias), _) => {
                Naming::Alias(Code::alias(&alias).map_err(|e| FieldError::new("alias", e))?, None)
            }
            (None, Some(length)) => {
                Naming::Generated(Length::new(length).map_err(|e| FieldError::new("length", e))?)
            }
            (None, None) => Naming::Generated(Length::DEFAULT),
        };
        Ok(Self { place, link, naming })
    }

    /// What to try next, now that `found` is in the way.
    fn evade(mut self, found: Option<Record>) -> Result<Self, LinkError> {
        match (&mut self.naming, found) {
            // A chosen code has taken this ID's code. The next ID is as good.
            (Naming::Generated(_), _) => Ok(self),
            // A generated code is never issued twice, not even as an alias.
            (
                Naming::Alias(_, tombstone),
                Some(Record {
                    origin: Origin::Alias,
                    body: Body::Tombstone { owner, .. },
                    version,
                    ..
                }),
            ) if owner == self.link.owner => {
                *tombstone = Some(version);
                Ok(self)
            }
            _ => Err(LinkError::AliasTaken),
        }
    }
}

impl Session {
    /// Returns a result for each link, in order. One that fails does not stop the rest.
    pub async fn create(
        &self,
        caller: Caller<'_>,
        links: Vec<NewLink>,
    ) -> Vec<Result<Stored, LinkError>> {
        let deadline = clock::now() + PATIENCE;
        // What stands for a link that is still being turned away when time runs out.
        let mut results: Vec<_> = links.iter().map(|_| Err(Cause::Contended.into())).collect();
        let mut drafts = Vec::with_capacity(links.len());
        for (place, new) in links.into_iter().enumerate() {
            match Draft::new(place, new, caller) {
                Ok(draft) => drafts.push(draft),
                Err(error) => results[place] = Err(error.into()),
            }
        }
        while !drafts.is_empty() && clock::now() < deadline {
            let calls = self.pack(std::mem::take(&mut drafts), &mut results, deadline).await;
            let send = async |call: Call| {
                (call.drafts, self.write(call.range, call.writes, deadline).await)
            };
            for (sent, written) in join_all(calls.into_iter().map(send)).await {
                for ((draft, code), written) in sent.into_iter().zip(written) {
                    let result = &mut results[draft.place];
                    match written {
                        Ok(Written::Done(version)) => {
                            *result = Ok(Stored { code, version, link: draft.link })
                        }
                        Ok(Written::Refused(found)) => match draft.evade(found) {
                            Ok(again) => drafts.push(again),
                            Err(error) => *result = Err(error),
                        },
                        Err(unavailable) => *result = Err(unavailable.into()),
                    }
                }
            }
        }
        results
    }

    /// Names the drafts, and sorts them into calls.
    async fn pack(
        &self,
        drafts: Vec<Draft>,
        results: &mut [Result<Stored, LinkError>],
        deadline: Moment,
    ) -> Vec<Call> {
        let (mut closed, mut open) = (Vec::new(), BTreeMap::new());
        for draft in drafts {
            let (code, action) = match self.name(&draft, deadline).await {
                Ok(named) => named,
                Err(error) => {
                    results[draft.place] = Err(error);
                    continue;
                }
            };
            let key = Key::on_default_domain(code.clone());
            let range = self.cluster().ranges.get(key.position());
            let empty =
                || Call { range: range.clone(), writes: Vec::new(), drafts: Vec::new(), bytes: 0 };
            let call = open.entry(range.id).or_insert_with(empty);
            if call.bytes >= CALL_BYTES {
                closed.push(std::mem::replace(call, empty()));
            }
            call.bytes += action.weight();
            call.writes.push(Write { key, request: self.next_request(), action });
            call.drafts.push((draft, code));
        }
        closed.extend(open.into_values());
        closed
    }

    async fn name(&self, draft: &Draft, deadline: Moment) -> Result<(Code, Action), LinkError> {
        let link = draft.link.clone();
        Ok(match &draft.naming {
            Naming::Alias(code, None) => {
                (code.clone(), Action::Create { origin: Origin::Alias, link })
            }
            Naming::Alias(code, Some(tombstone)) => {
                (code.clone(), Action::Replace { expected: *tombstone, body: Body::Link(link) })
            }
            Naming::Generated(length) => {
                let id =
                    self.cluster().blocks.take(*length, deadline).await.map_err(
                        |error| match error {
                            NoId::UsedUp => LinkError::LengthUsedUp(*length),
                            NoId::Unavailable(cause) => cause.into(),
                        },
                    )?;
                (
                    self.cluster().cipher.code(*length, id),
                    Action::Create { origin: Origin::Generated, link },
                )
            }
        })
    }
}

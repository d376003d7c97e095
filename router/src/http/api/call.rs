//! The checks that every API call passes first: its key, its query, and memory for its body.

use axum::{
    Json,
    extract::{Path, Request, rejection::PathRejection},
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use serde::Serialize;
use serde_json::Value;
use terse_api::FieldError;

use super::{Answer, ApiState, headers, json};
use crate::{
    http::{
        body, host_of,
        memory::{Overloaded, Reservation},
        pages::NO_STORE,
        problem::Problem,
        query,
    },
    service::{Action, Audit, Requester, Service},
};

pub(super) const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A parameter in the request's path, which [`segment`] reads.
pub(super) type InPath = Result<Path<String>, PathRejection>;

/// Returns a path parameter. One that is not UTF-8 becomes empty, which names nothing.
pub(super) fn segment(path: InPath) -> String {
    path.map(|Path(segment)| segment).unwrap_or_default()
}

/// An authenticated API call, with its body and the memory that is reserved for it.
pub(super) struct ApiCall<'a> {
    pub service: Service<'a>,
    pub body: Vec<u8>,
    pub reservation: Reservation,
}

impl<'a> ApiCall<'a> {
    /// Admits a call. Also returns the values of the query's `parameters`, and refuses any other.
    pub async fn begin<const N: usize>(
        state: &'a ApiState,
        request: Request,
        action: Action,
        parameters: [&str; N],
    ) -> Result<(Self, [Option<String>; N]), Problem> {
        let (worker, (mut head, body)) = (&state.worker, request.into_parts());
        let audit: Audit = head.extensions.remove().expect("the observer has begun an audit");
        let client = head.extensions.remove().expect("every call has its client's address");
        let credentials = headers::credentials(&head.headers);
        let sender = Requester { credentials, client, host: host_of(&head.uri, &head.headers) };
        let service = worker.service.authenticate(action, sender, audit).await?;
        let values = query::read(head.uri.query().unwrap_or_default(), parameters)?;

        let reserved = worker.memory.for_call(&service);
        let (body, reservation) = match max_body(action) {
            Some(limit) => {
                let read = body::read(body, limit, reserved).await?;
                service.reauthenticate().await?;
                read
            }
            None => (Vec::new(), reserved?),
        };
        Ok((Self { service, body, reservation }, values))
    }

    pub fn read<T>(&self, read: fn(Value) -> Result<T, FieldError>) -> Result<T, Problem> {
        Ok(read(json::value(&self.body)?)?)
    }

    /// Reads a body that may be left out.
    pub fn read_or_default<T: Default>(
        &self,
        read: fn(Value) -> Result<T, FieldError>,
    ) -> Result<T, Problem> {
        if matches!(self.body.trim_ascii(), b"" | b"null") {
            Ok(T::default())
        } else {
            self.read(read)
        }
    }

    /// Returns a large response, whose memory stays reserved until the client has read it.
    pub fn answer_with(
        self,
        content_type: HeaderValue,
        bytes: Vec<u8>,
    ) -> Result<Response, Overloaded> {
        let headers = [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, NO_STORE)];
        Ok((headers, self.reservation.keep_for(bytes)?).into_response())
    }

    pub fn answer_page(self, page: &impl Serialize) -> Answer {
        Ok(self.answer_with(JSON, serde_json::to_vec(page).expect("answers are JSON"))?)
    }
}

/// Returns a response that is small enough for the memory that every call reserves.
pub(super) fn answer(status: StatusCode, json: &impl Serialize) -> Answer {
    Ok((status, [(header::CACHE_CONTROL, NO_STORE)], Json(json)).into_response())
}

/// Returns the limit on an action's request body, or `None` if it takes no body.
pub(super) fn max_body(action: Action) -> Option<usize> {
    use Action::*;
    match action {
        CreateBatch | ImportLinks | SetRules => Some(json::MAX_BATCH_BYTES),
        CreateLink | EditLink | ChangeLinks | CreateKey | CreateDomain | EditDomain
        | CreateReport | ResolveReport | UndoLink | UndoOperation | CreateWebhook | CreateOwner
        | EditOwner | CreateSession | SwitchOwner => Some(json::MAX_ITEM_BYTES),
        ReadLink | DeleteLink | ListLinks | ExportLinks | DrawQr | ReadLinkStats | ReadStats
        | ReadMe | ListKeys | RevokeKey | ListDomains | ReadDomain | DeleteDomain | ListRules
        | DeleteRule | ListReports | SignIn | ReadCluster | EraseLink | ReadHistory
        | CreateOperation | ReadChanges | ListWebhooks | ReadWebhook | DeleteWebhook
        | BeginSignOn | SingleSignOn | EndSession | EndSessions | ListSessions | ReadAudit
        | ListOwners | ReadOwner | RevokeKeys => None,
    }
}

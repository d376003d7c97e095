//! A link's history and undo, `/operations` and `/changes`.

use axum::extract::{Request, State};
use http::StatusCode;
use terse_api::{
    ChangePage, ChangeQuery, DEFAULT_PAGE, FieldError, Link, MAX_BATCH, MAX_PAGE, Operation, Undo,
    UndoOperation, UndoStep, VersionPage,
};

use super::{
    Answer, Api,
    call::{ApiCall, InPath, answer, segment},
    document::{IfMatch, OfLink, OnDomain, Paged},
    headers,
    links::answer_link,
};
use crate::{
    http::query,
    service::{Action, LinkRef, Paging},
};

/// List a link's versions
///
/// From the current one back, also for a deleted link.
#[utoipa::path(
    get, path = "/api/v1/links/{code}/history", tag = "history", operation_id = Action::ReadHistory.name(),
    params(OfLink, OnDomain, Paged),
    responses(
        (status = 200, description = "A page of versions", body = VersionPage),
        (status = 404, description = "No such link, or another owner's"),
    ),
)]
pub(super) async fn list(State(api): Api, code: InPath, request: Request) -> Answer {
    let (call, [domain, limit, cursor]) =
        ApiCall::begin(&api, request, Action::ReadHistory, ["domain", "limit", "cursor"]).await?;
    let address = LinkRef { domain: domain.as_deref(), code: &segment(code) };
    let _permit = api.worker.memory.for_history(&call.service).await?;
    let page = call.service.read_history(address, &query::paging([limit, cursor])?).await?;
    call.answer_page(&page)
}

/// Undo changes to a link
///
/// The link becomes what it was at an earlier version, with its clicks. A deleted link comes back.
#[utoipa::path(
    post, path = "/api/v1/links/{code}/undo", tag = "history", operation_id = Action::UndoLink.name(),
    params(OfLink, OnDomain, IfMatch),
    request_body = Option<Undo>,
    responses(
        (status = 200, description = "The link as it now is", body = Link, headers(("ETag" = String))),
        (status = 404, description = "No such link, or another owner's"),
        (status = 409, description = "That version is a deletion, or is not kept"),
        (status = 410, description = "The link was erased, or was deleted too long ago"),
        (status = 412, description = "It has changed since that ETag"),
    ),
)]
pub(super) async fn undo(State(api): Api, code: InPath, request: Request) -> Answer {
    let versions = headers::if_match(request.headers());
    let (call, [domain]) = ApiCall::begin(&api, request, Action::UndoLink, ["domain"]).await?;
    let address = LinkRef { domain: domain.as_deref(), code: &segment(code) };
    let undo = call.read_or_default(Undo::from_json)?;
    let _permit = api.worker.memory.for_history(&call.service).await?;
    answer_link(StatusCode::OK, &call.service.undo_link(address, undo, versions.as_deref()).await?)
}

/// Begin an operation
///
/// The ID can be given to all calls of an import or a bulk change, so that they are undone together.
#[utoipa::path(
    post, path = "/api/v1/operations", tag = "history", operation_id = Action::CreateOperation.name(),
    responses((status = 201, description = "The operation's ID", body = Operation)),
)]
pub(super) async fn create_operation(State(api): Api, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::CreateOperation, []).await?;
    answer(StatusCode::CREATED, &Operation { operation: call.service.create_operation()? })
}

/// Undo a bulk change or an import
///
/// Links that were changed since are left alone. Each call is one step: repeat it with `next` as the
/// `cursor` until that is null. A step that failed can be made again.
#[utoipa::path(
    post, path = "/api/v1/operations/{id}/undo", tag = "history", operation_id = Action::UndoOperation.name(),
    params(("id" = String, Path, description = "The `operation` of a bulk change or an import")),
    request_body = Option<UndoOperation>,
    responses(
        (status = 200, description = "What this step did", body = UndoStep),
        (status = 404, description = "The operation has changed none of the caller's links"),
        (status = 410, description = "The operation is older than the history"),
    ),
)]
pub(super) async fn undo_operation(State(api): Api, id: InPath, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::UndoOperation, []).await?;
    let undo = call.read_or_default(UndoOperation::from_json)?;
    let _permit = api.worker.memory.for_page(&call.service, MAX_BATCH).await?;
    let step = call.service.undo_operation(&segment(id), undo).await?;
    call.answer_page(&step)
}

/// Read the changes to links
///
/// Oldest first, and for each link in the order of its versions. `next` always serves to go on.
#[utoipa::path(
    get, path = "/api/v1/changes", tag = "history", operation_id = Action::ReadChanges.name(),
    params(
        ("owner" = Option<String>, Query, nullable = false, description = "For admins, who without it get everybody's changes"),
        ("since" = Option<String>, Query, nullable = false, format = DateTime, description = "Instead of a cursor: skip the changes before about this time"),
        ("limit" = Option<u32>, Query, nullable = false, minimum = 1, maximum = 1000, description = "50 unless given"),
        ("cursor" = Option<String>, Query, nullable = false, description = "The `next` of the page before, or `now` to skip all changes so far"),
    ),
    responses(
        (status = 200, description = "A page of changes", body = ChangePage),
        (status = 403, description = "Only an admin may name another owner"),
        (status = 410, description = "The changes after the cursor are no longer kept"),
    ),
)]
pub(super) async fn changes(State(api): Api, request: Request) -> Answer {
    let (call, [owner, since, limit, cursor]) =
        ApiCall::begin(&api, request, Action::ReadChanges, ["owner", "since", "limit", "cursor"])
            .await?;
    let Paging { limit, cursor } = query::paging([limit, cursor])?;
    let since = since.map(|text| text.parse()).transpose().map_err(|_| {
        FieldError::new(
            "since",
            "must be an RFC 3339 time with its offset, such as 2030-01-31T12:00:00Z",
        )
    })?;
    let links = limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE);
    let _permit = api.worker.memory.for_page(&call.service, links).await?;
    let query = ChangeQuery { owner, since, limit, cursor, ..ChangeQuery::default() };
    let page = call.service.read_changes(query).await?;
    call.answer_page(&page)
}

//! `/owners` and `/audit`.

use axum::extract::{Request, State};
use http::StatusCode;
use terse_api::{
    AuditKind, AuditPage, AuditQuery, DEFAULT_PAGE, NewOwner, Owner, OwnerPage, OwnerPatch,
    OwnerQuery,
};

use super::{
    Answer, Api,
    call::{ApiCall, InPath, answer, segment},
    document::Paged,
};
use crate::{
    http::query,
    service::{Action, Paging},
};

/// Add an owner
#[utoipa::path(
    post, path = "/api/v1/owners", tag = "owners", operation_id = Action::CreateOwner.name(),
    request_body = NewOwner,
    responses(
        (status = 201, description = "The owner", body = Owner),
        (status = 409, description = "An owner has this name in some case, or there are too many"),
    ),
)]
pub(super) async fn create(State(api): Api, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::CreateOwner, []).await?;
    answer(StatusCode::CREATED, &call.service.create_owner(call.read(NewOwner::from_json)?).await?)
}

/// List owners
///
/// An admin gets all, at most 100 at a time. Any other caller gets its own.
#[utoipa::path(
    get, path = "/api/v1/owners", tag = "owners", operation_id = Action::ListOwners.name(),
    params(
        ("q" = Option<String>, Query, nullable = false, description = "A text that the name must contain"),
        Paged,
    ),
    responses((status = 200, description = "A page of owners, by name", body = OwnerPage)),
)]
pub(super) async fn list(State(api): Api, request: Request) -> Answer {
    let (call, [q, limit, cursor]) =
        ApiCall::begin(&api, request, Action::ListOwners, ["q", "limit", "cursor"]).await?;
    let Paging { limit, cursor } = query::paging([limit, cursor])?;
    let _permit = api.worker.memory.for_page(&call.service, DEFAULT_PAGE).await?;
    let page =
        call.service.list_owners(OwnerQuery { q, limit, cursor, ..OwnerQuery::default() }).await?;
    call.answer_page(&page)
}

/// Read an owner
#[utoipa::path(
    get, path = "/api/v1/owners/{name}", tag = "owners", operation_id = Action::ReadOwner.name(),
    params(("name" = String, Path, example = "admin")),
    responses(
        (status = 200, description = "The owner", body = Owner),
        (status = 404, description = "No such owner"),
    ),
)]
pub(super) async fn read(State(api): Api, name: InPath, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::ReadOwner, []).await?;
    let _permit = api.worker.memory.for_owner(call.service.owner()).await?;
    answer(StatusCode::OK, &call.service.read_owner(&segment(name)).await?)
}

/// Change an owner
///
/// A manager may change only its own owner's `time_zone`.
#[utoipa::path(
    patch, path = "/api/v1/owners/{name}", tag = "owners", operation_id = Action::EditOwner.name(),
    params(("name" = String, Path, example = "admin")),
    request_body = OwnerPatch,
    responses(
        (status = 200, description = "The owner, as every router now has it", body = Owner),
        (status = 404, description = "No such owner"),
        (status = 409, description = "It cannot be disabled, or others are changing it too"),
    ),
)]
pub(super) async fn edit(State(api): Api, name: InPath, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::EditOwner, []).await?;
    let patch = call.read(OwnerPatch::from_json)?;
    answer(StatusCode::OK, &call.service.edit_owner(&segment(name), patch).await?)
}

/// List the changes to keys, owners, domains and rules
///
/// Newest first. A page may be short, or empty, and yet not be the last.
#[utoipa::path(
    get, path = "/api/v1/audit", tag = "owners", operation_id = Action::ReadAudit.name(),
    params(
        ("kind" = inline(Option<AuditKind>), Query, nullable = false),
        ("owner" = Option<String>, Query, nullable = false, description = "The changes to this owner and to its keys"),
        ("q" = Option<String>, Query, nullable = false, description = "A text in who made the change, its subject or its fields"),
        Paged,
    ),
    responses((status = 200, description = "A page of changes", body = AuditPage)),
)]
pub(super) async fn audit(State(api): Api, request: Request) -> Answer {
    let names = ["kind", "owner", "q", "limit", "cursor"];
    let (call, [kind, owner, q, limit, cursor]) =
        ApiCall::begin(&api, request, Action::ReadAudit, names).await?;
    let (kind, Paging { limit, cursor }) =
        (query::parsed("kind", kind)?, query::paging([limit, cursor])?);
    let _permit = api.worker.memory.for_page(&call.service, limit.unwrap_or(DEFAULT_PAGE)).await?;
    let query = AuditQuery { kind, owner, q, limit, cursor, ..AuditQuery::default() };
    let page = call.service.read_audit(query).await?;
    call.answer_page(&page)
}

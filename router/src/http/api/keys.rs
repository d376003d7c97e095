//! `/keys` and `/me`.

use axum::extract::{Request, State};
use http::StatusCode;
use terse_api::{FieldError, IssuedKey, KeyPage, KeyQuery, Me, MePatch, NewKey, Removed};

use super::{
    Answer, Api,
    call::{ApiCall, InPath, answer, segment},
    document::Paged,
};
use crate::{
    http::query,
    service::{Action, Paging},
};

/// Say who the caller is
#[utoipa::path(
    get, path = "/api/v1/me", tag = "keys", operation_id = Action::ReadMe.name(),
    responses((status = 200, description = "The caller", body = Me)),
)]
pub(super) async fn me(State(api): Api, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::ReadMe, []).await?;
    answer(StatusCode::OK, &call.service.me()?)
}

/// Switch a person's session to another of their owners
#[utoipa::path(
    patch, path = "/api/v1/me", tag = "sessions", operation_id = Action::SwitchOwner.name(),
    request_body = MePatch,
    responses((status = 200, description = "The caller from now on", body = Me)),
)]
pub(super) async fn switch(State(api): Api, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::SwitchOwner, []).await?;
    let me = call.service.switch_owner(call.read(MePatch::from_json)?).await?;
    call.answer_page(&me)
}

/// Make a key
#[utoipa::path(
    post, path = "/api/v1/keys", tag = "keys", operation_id = Action::CreateKey.name(),
    request_body = NewKey,
    responses(
        (status = 201, description = "The key, which is never shown again", body = IssuedKey),
        (status = 409, description = "There are too many keys or owners, or the owner exists in another case"),
    ),
)]
pub(super) async fn create(State(api): Api, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::CreateKey, []).await?;
    answer(StatusCode::CREATED, &call.service.create_key(call.read(NewKey::from_json)?).await?)
}

/// List keys
#[utoipa::path(
    get, path = "/api/v1/keys", tag = "keys", operation_id = Action::ListKeys.name(),
    params(
        ("owner" = Option<String>, Query, nullable = false, description = "For admins, who without it get everybody's keys"),
        Paged,
    ),
    responses((status = 200, description = "A page of keys, newest first", body = KeyPage)),
)]
pub(super) async fn list(State(api): Api, request: Request) -> Answer {
    let (call, [owner, limit, cursor]) =
        ApiCall::begin(&api, request, Action::ListKeys, ["owner", "limit", "cursor"]).await?;
    let Paging { limit, cursor } = query::paging([limit, cursor])?;
    let _permit = api.worker.memory.for_owner(call.service.owner()).await?;
    let page =
        call.service.list_keys(KeyQuery { owner, limit, cursor, ..KeyQuery::default() }).await?;
    call.answer_page(&page)
}

/// Revoke all keys of an owner
#[utoipa::path(
    delete, path = "/api/v1/keys", tag = "keys", operation_id = Action::RevokeKeys.name(),
    params(("owner" = String, Query)),
    responses(
        (status = 200, description = "No router accepts them any more", body = Removed),
        (status = 409, description = "The last admin key is among them"),
    ),
)]
pub(super) async fn revoke_all(State(api): Api, request: Request) -> Answer {
    let (call, [owner]) = ApiCall::begin(&api, request, Action::RevokeKeys, ["owner"]).await?;
    let owner = owner.ok_or_else(|| FieldError::new("owner", "is required"))?;
    answer(StatusCode::OK, &call.service.revoke_keys_of(&owner).await?)
}

/// Revoke a key
#[utoipa::path(
    delete, path = "/api/v1/keys/{id}", tag = "keys", operation_id = Action::RevokeKey.name(),
    params(("id" = String, Path, description = "The key's ID, not the key")),
    responses(
        (status = 204, description = "No router accepts it any more"),
        (status = 404, description = "No such key"),
        (status = 409, description = "It is the last admin key"),
    ),
)]
pub(super) async fn revoke(State(api): Api, id: InPath, request: Request) -> Answer<StatusCode> {
    let (call, []) = ApiCall::begin(&api, request, Action::RevokeKey, []).await?;
    call.service.revoke_key(&segment(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

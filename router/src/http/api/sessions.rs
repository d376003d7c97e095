//! `/sessions`.

use axum::extract::{Request, State};
use http::StatusCode;
use terse_api::{
    DEFAULT_PAGE, FieldError, IssuedSession, MAX_PAGE, NewSession, Removed, Session, SessionPage,
    SessionQuery,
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

/// Finish a program's sign-in
///
/// The program has sent a browser to `/-/oidc/start` with a `challenge`, and has got a code back.
#[utoipa::path(
    post, path = "/api/v1/sessions", tag = "sessions", operation_id = Action::CreateSession.name(),
    request_body = NewSession,
    responses(
        (status = 201, description = "The session's token", body = IssuedSession),
        (status = 404, description = "The router has no single sign-on"),
    ),
)]
pub(super) async fn create(State(api): Api, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::CreateSession, []).await?;
    answer(StatusCode::CREATED, &call.service.create_session(&call.read(NewSession::from_json)?)?)
}

/// List people's sessions
#[utoipa::path(
    get, path = "/api/v1/sessions", tag = "sessions", operation_id = Action::ListSessions.name(),
    params(("person" = Option<String>, Query, nullable = false), Paged),
    responses((status = 200, description = "A page of sessions", body = SessionPage)),
)]
pub(super) async fn list(State(api): Api, request: Request) -> Answer {
    let (call, [person, limit, cursor]) =
        ApiCall::begin(&api, request, Action::ListSessions, ["person", "limit", "cursor"]).await?;
    let Paging { limit, cursor } = query::paging([limit, cursor])?;
    let _permit = api.worker.memory.for_page(&call.service, limit.unwrap_or(DEFAULT_PAGE)).await?;
    let query = SessionQuery { person, limit, cursor, ..SessionQuery::default() };
    let page = call.service.list_sessions(query).await?;
    call.answer_page(&page)
}

/// End all sessions of a person
#[utoipa::path(
    delete, path = "/api/v1/sessions", tag = "sessions", operation_id = Action::EndSessions.name(),
    params(("person" = String, Query, description = "Their name, as the list shows it")),
    responses(
        (status = 200, description = "No router accepts them any more", body = Removed),
        (status = 404, description = "Nobody with this name has a session"),
    ),
)]
pub(super) async fn end_all(State(api): Api, request: Request) -> Answer {
    let (call, [person]) = ApiCall::begin(&api, request, Action::EndSessions, ["person"]).await?;
    let person = person.ok_or_else(|| FieldError::new("person", "is required"))?;
    let _permit = api.worker.memory.for_page(&call.service, MAX_PAGE).await?;
    answer(StatusCode::OK, &call.service.end_sessions_of(&person).await?)
}

/// End a session
///
/// Anybody may end their own as `current`. Any other takes an admin.
#[utoipa::path(
    delete, path = "/api/v1/sessions/{id}", tag = "sessions", operation_id = Action::EndSession.name(),
    params(("id" = String, Path, description = "The session's ID, or `current`")),
    responses(
        (status = 204, description = "No router accepts it any more"),
        (status = 404, description = "No such session"),
    ),
)]
pub(super) async fn end(State(api): Api, id: InPath, request: Request) -> Answer<StatusCode> {
    let id = segment(id);
    let action = if id == Session::CURRENT { Action::EndSession } else { Action::EndSessions };
    let (call, []) = ApiCall::begin(&api, request, action, []).await?;
    call.service.end_session(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

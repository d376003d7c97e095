//! `/webhooks`.

use axum::extract::{Request, State};
use http::StatusCode;
use terse_api::{IssuedWebhook, NewWebhook, Webhook, WebhookPage};

use super::{
    Answer, Api,
    call::{ApiCall, InPath, answer, segment},
    document::Paged,
};
use crate::{http::query, service::Action};

/// Create a webhook
///
/// It gets the events from now on, signed as Standard Webhooks specifies.
#[utoipa::path(
    post, path = "/api/v1/webhooks", tag = "webhooks", operation_id = Action::CreateWebhook.name(),
    request_body = NewWebhook,
    responses(
        (status = 201, description = "The webhook with its secret, which is never shown again", body = IssuedWebhook),
        (status = 409, description = "There are too many webhooks"),
    ),
)]
pub(super) async fn create(State(api): Api, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::CreateWebhook, []).await?;
    let new = call.read(NewWebhook::from_json)?;
    answer(StatusCode::CREATED, &call.service.create_webhook(new).await?)
}

/// List webhooks
#[utoipa::path(
    get, path = "/api/v1/webhooks", tag = "webhooks", operation_id = Action::ListWebhooks.name(),
    params(Paged),
    responses((status = 200, description = "A page of webhooks", body = WebhookPage)),
)]
pub(super) async fn list(State(api): Api, request: Request) -> Answer {
    let (call, paging) = ApiCall::begin(&api, request, Action::ListWebhooks, Paged::NAMES).await?;
    let page = call.service.list_webhooks(&query::paging(paging)?).await?;
    call.answer_page(&page)
}

/// Read a webhook and the state of its deliveries
#[utoipa::path(
    get, path = "/api/v1/webhooks/{id}", tag = "webhooks", operation_id = Action::ReadWebhook.name(),
    params(("id" = String, Path, description = "The webhook's ID")),
    responses(
        (status = 200, description = "The webhook", body = Webhook),
        (status = 404, description = "No such webhook, or another owner's"),
    ),
)]
pub(super) async fn read(State(api): Api, id: InPath, request: Request) -> Answer {
    let (call, []) = ApiCall::begin(&api, request, Action::ReadWebhook, []).await?;
    answer(StatusCode::OK, &call.service.read_webhook(&segment(id)).await?)
}

/// Delete a webhook
#[utoipa::path(
    delete, path = "/api/v1/webhooks/{id}", tag = "webhooks", operation_id = Action::DeleteWebhook.name(),
    params(("id" = String, Path, description = "The webhook's ID")),
    responses(
        (status = 204, description = "Its deliveries stop within a second"),
        (status = 404, description = "No such webhook, or another owner's"),
    ),
)]
pub(super) async fn delete(State(api): Api, id: InPath, request: Request) -> Answer<StatusCode> {
    let (call, []) = ApiCall::begin(&api, request, Action::DeleteWebhook, []).await?;
    call.service.delete_webhook(&segment(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

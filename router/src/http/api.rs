//! The JSON API. Each resource has one file, which only translates between HTTP and the
//! [`Service`](crate::service::Service).

mod batch;
mod call;
mod document;
mod domains;
mod headers;
mod history;
mod json;
mod keys;
mod links;
mod lists;
mod owners;
mod reports;
mod rules;
mod sessions;
mod stats;
mod transfer;
mod webhooks;

use std::sync::Arc;

use axum::{Router, body::Body, extract::State, response::Response};
use bytes::Bytes;
use http::StatusCode;
use utoipa::openapi::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Worker, body, memory::Overloaded, problem::Problem};
use crate::config::Settings;

struct ApiState {
    worker: Arc<Worker>,
    /// The OpenAPI document, as JSON.
    document: Bytes,
}

type Api = State<Arc<ApiState>>;
type Answer<T = Response> = Result<T, Problem>;

/// Returns the routes with their OpenAPI descriptions, so that no route can lack one.
fn described() -> OpenApiRouter<Arc<ApiState>> {
    OpenApiRouter::default()
        .routes(routes!(links::create, lists::list))
        .routes(routes!(links::create_batch))
        .routes(routes!(links::read, links::edit, links::delete))
        .routes(routes!(links::draw_qr))
        .routes(routes!(lists::change))
        .routes(routes!(history::list))
        .routes(routes!(history::undo))
        .routes(routes!(history::create_operation))
        .routes(routes!(history::undo_operation))
        .routes(routes!(history::changes))
        .routes(routes!(webhooks::create, webhooks::list))
        .routes(routes!(webhooks::read, webhooks::delete))
        .routes(routes!(transfer::import))
        .routes(routes!(transfer::export))
        .routes(routes!(stats::of_link))
        .routes(routes!(stats::of_group))
        .routes(routes!(keys::me, keys::switch))
        .routes(routes!(keys::create, keys::list, keys::revoke_all))
        .routes(routes!(keys::revoke))
        .routes(routes!(owners::create, owners::list))
        .routes(routes!(owners::read, owners::edit))
        .routes(routes!(owners::audit))
        .routes(routes!(sessions::create, sessions::list, sessions::end_all))
        .routes(routes!(sessions::end))
        .routes(routes!(domains::create, domains::list))
        .routes(routes!(domains::read, domains::edit, domains::delete))
        .routes(routes!(rules::set, rules::list, rules::delete))
        .routes(routes!(reports::create, reports::list))
        .routes(routes!(reports::resolve))
        .routes(routes!(document::serve))
}

pub(super) fn document(settings: &Settings) -> OpenApi {
    document::complete(described().into_openapi(), &settings.base_path, settings.anonymous)
}

pub(super) fn routes(worker: Arc<Worker>) -> Router {
    let document =
        serde_json::to_vec(&document(&worker.settings)).expect("the document is JSON").into();
    Router::from(described())
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "the API has no such route"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .with_state(Arc::new(ApiState { worker, document }))
}

/// Returns the routes of the public port, for when the API has a port of its own.
pub(super) fn elsewhere() -> Router {
    Router::new()
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "the API is not on this port"))
}

/// Sheds a call whose owner has used up its share of memory, before routing it. A refusal must be
/// cheap, because it competes for CPU time with the calls that were admitted.
pub(super) fn shed(
    worker: &Worker,
    request: &mut http::Request<Body>,
) -> Option<impl Future<Output = Response> + use<>> {
    if worker.memory.calls.is_mostly_free()
        || worker
            .memory
            .has_room_for(worker.service.owner_of(headers::credentials(request.headers()))?)
    {
        return None;
    }
    let body = std::mem::take(request.body_mut());
    Some(async move {
        body::read(body, json::MAX_BATCH_BYTES, Err(Overloaded)).await.ok();
        Problem::overloaded()
    })
}

//! The JSON API.

mod body;
mod call;
mod meter;
mod problem;
mod room;

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Request, State, rejection::PathRejection},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use call::Call;
pub use call::hash_key;
use http::{HeaderMap, HeaderValue, StatusCode, header};
pub(super) use meter::Meter;
use problem::Problem;
pub(crate) use room::API_ROOM;
use room::Room;
use terse_model::{
    BaseUrl, Code, Key, Version,
    api::{self, BatchResult, BatchResults, LinkPatch, NewLink},
};

use super::pages::NO_STORE;
use crate::{
    links::{LinkError, Stored},
    worker::Worker,
};

/// The name of [`OwnerId::ADMIN`](terse_model::OwnerId::ADMIN), who holds the only key.
const ADMIN: &str = "admin";

type Shared = State<Arc<Worker>>;
type CodeInPath = Result<Path<String>, PathRejection>;
type Answer = Result<Response, Problem>;

pub(super) fn routes(worker: Arc<Worker>) -> Router {
    Router::new()
        .route("/api/v1/links", post(create))
        .route("/api/v1/batch", post(create_batch))
        .route("/api/v1/links/{code}", get(read).patch(edit).delete(delete))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "the API has no such route"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .with_state(worker)
}

/// What the public port answers when the API has its own.
pub(super) fn elsewhere() -> Router {
    Router::new()
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "the API is not on this port"))
}

/// Refuses a call for which there is no room, before routing it or checking its key. Whatever a
/// refusal costs is taken from the calls that were let in.
pub(super) fn shed(
    worker: &Worker,
    request: &mut http::Request<Body>,
) -> Option<impl Future<Output = Response> + use<>> {
    if Room::is_left(&worker.api_room) {
        return None;
    }
    let (body, all) = (std::mem::take(request.body_mut()), worker.api_room.clone());
    Some(async move {
        body::read(body, body::MAX_BATCH_BYTES, &all).await.ok();
        Problem::no_room()
    })
}

async fn create(State(worker): Shared, request: Request) -> Answer {
    let (call, body) = Call::admit(&worker, request, body::MAX_LINK_BYTES).await?;
    let new = NewLink::from_json(body::json(&body)?)?;
    let stored = call.session.create(call.caller(), new, None).await?.stored;
    Ok(respond(StatusCode::CREATED, stored, &call.base_url))
}

async fn create_batch(State(worker): Shared, request: Request) -> Answer {
    let (mut call, body) = Call::admit(&worker, request, body::MAX_BATCH_BYTES).await?;
    let items = body::batch(&body)?;
    call.room.grow(room::for_batch(items.len(), body.len()))?;
    let (mut links, mut refusals) = (Vec::new(), Vec::new());
    for item in items {
        refusals.push(item.map(|link| links.push(Ok(link))).err());
    }
    drop(body);
    let mut created = call.session.create_batch(call.caller(), links, None).await?.into_iter();
    let result = |refusal: Option<Problem>| {
        let stored = refusal
            .map_or_else(|| Ok(created.next().expect("a result for each link")?.stored), Err);
        match stored {
            Ok(stored) => BatchResult::Link(describe(stored, &call.base_url)),
            Err(problem) => BatchResult::Error(problem.into()),
        }
    };
    let results = BatchResults { results: refusals.into_iter().map(result).collect() };
    let json = serde_json::to_vec(&results).expect("links and problems are JSON");
    let content_type = HeaderValue::from_static("application/json");
    let headers = [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, NO_STORE)];
    Ok((headers, call.room.keep_for(json)).into_response())
}

async fn read(State(worker): Shared, code: CodeInPath, request: Request) -> Answer {
    let (call, _) = Call::admit(&worker, request, body::MAX_LINK_BYTES).await?;
    Ok(respond(
        StatusCode::OK,
        call.session.get(call.caller(), parse_code(code)?).await?,
        &call.base_url,
    ))
}

async fn edit(State(worker): Shared, code: CodeInPath, request: Request) -> Answer {
    let versions = if_match(request.headers());
    let (call, body) = Call::admit(&worker, request, body::MAX_LINK_BYTES).await?;
    let patch = LinkPatch::from_json(body::json(&body)?)?;
    let stored =
        call.session.edit(call.caller(), parse_code(code)?, patch, versions.as_deref()).await?;
    Ok(respond(StatusCode::OK, stored, &call.base_url))
}

async fn delete(State(worker): Shared, code: CodeInPath, request: Request) -> Answer {
    let versions = if_match(request.headers());
    let (call, _) = Call::admit(&worker, request, body::MAX_LINK_BYTES).await?;
    call.session.delete(call.caller(), parse_code(code)?, versions.as_deref()).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// What cannot be a code names no link.
fn parse_code(code: CodeInPath) -> Result<Key, LinkError> {
    code.ok()
        .and_then(|Path(code)| Code::parse(&code).ok())
        .map(Key::on_default_domain)
        .ok_or(LinkError::NotFound)
}

/// The versions that `If-Match` allows, or `None` for any. A weak or malformed tag matches none.
fn if_match(headers: &HeaderMap) -> Option<Vec<Version>> {
    headers.get(header::IF_MATCH)?;
    let lines = headers.get_all(header::IF_MATCH).into_iter().filter_map(|line| line.to_str().ok());
    let tags: Vec<_> = lines.flat_map(|line| line.split(',')).map(str::trim).collect();
    let version =
        |tag: &&str| Some(Version(tag.strip_prefix('"')?.strip_suffix('"')?.parse().ok()?));
    (!tags.contains(&"*")).then(|| tags.iter().filter_map(version).collect())
}

fn respond(status: StatusCode, stored: Stored, base_url: &BaseUrl) -> Response {
    let tag = HeaderValue::try_from(format!("\"{}\"", stored.version)).expect("digits in quotes");
    let headers = [(header::ETAG, tag), (header::CACHE_CONTROL, NO_STORE)];
    (status, headers, Json(describe(stored, base_url))).into_response()
}

fn describe(Stored { key: Key { code, .. }, link, .. }: Stored, base_url: &BaseUrl) -> api::Link {
    api::Link {
        short_url: base_url.short_url(&code),
        code: code.as_str().to_owned(),
        url: link.destination.as_str().to_owned(),
        owner: ADMIN.to_owned(),
        disabled: link.options.disabled,
        expires_at: link.options.expires_at.map(|time| time.timestamp()),
        created_at: link.created_at.timestamp(),
        updated_at: link.updated_at.unwrap_or(link.created_at).timestamp(),
        redirect: 302,
        ..api::Link::default()
    }
}

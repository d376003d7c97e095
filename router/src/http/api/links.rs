//! `/links/{code}` with its QR code, and the two ways to create.

use axum::extract::{Request, State};
use http::{HeaderValue, StatusCode, header};
use terse_api::{Batch, BatchResult, BatchResults, FieldError, Link, LinkPatch, NewLink, QrFormat};

use super::{
    Answer, Api, batch,
    call::{ApiCall, InPath, answer, segment},
    document::{IdempotencyKey, IfMatch, OfLink, OnDomain},
    headers,
};
use crate::{
    http::{problem::Problem, qr, query},
    service::{Action, LinkRef, VersionedLink},
};

/// Create a link
#[utoipa::path(
    post, path = "/api/v1/links", tag = "links", operation_id = Action::CreateLink.name(),
    params(OnDomain, IdempotencyKey),
    request_body = NewLink,
    responses(
        (status = 201, description = "A new link", body = Link, headers(("ETag" = String))),
        (status = 200, description = "A link that was reused or replayed", body = Link, headers(("ETag" = String))),
        (status = 409, description = "The alias is taken, or the length is used up"),
    ),
)]
pub(super) async fn create(State(api): Api, request: Request) -> Answer {
    let idempotency_key = headers::idempotency_key(request.headers());
    let (call, [domain]) = ApiCall::begin(&api, request, Action::CreateLink, ["domain"]).await?;
    let mut new = call.read(NewLink::from_json)?;
    query::join_domain(&mut new.domain, &domain)?;
    let (link, is_new) = call.service.create_link(new, idempotency_key?.as_deref()).await?;
    answer_link(if is_new { StatusCode::CREATED } else { StatusCode::OK }, &link)
}

/// Create many links
///
/// One that is refused does not stop the rest. At most 32 may have a password.
#[utoipa::path(
    post, path = "/api/v1/batch", tag = "links", operation_id = Action::CreateBatch.name(),
    params(OnDomain, IdempotencyKey),
    request_body = Batch,
    responses((status = 200, description = "A result for each link, in order", body = BatchResults)),
)]
pub(super) async fn create_batch(State(api): Api, request: Request) -> Answer {
    let idempotency_key = headers::idempotency_key(request.headers());
    let (mut call, [domain]) =
        ApiCall::begin(&api, request, Action::CreateBatch, ["domain"]).await?;
    let links = batch::read(&mut call, &domain, NewLink::from_json, |link| {
        (&mut link.domain, &link.tags, &link.targets)
    })
    .await?;
    let results = call.service.create_batch(links, idempotency_key?.as_deref()).await?;
    let results = results.into_iter().map(|result| match result {
        Ok(link) => BatchResult::Link(link),
        Err(error) => BatchResult::Error(Problem::from(error).into()),
    });
    batch::answer(call, &BatchResults { results: results.collect() })
}

/// Read a link
#[utoipa::path(
    get, path = "/api/v1/links/{code}", tag = "links", operation_id = Action::ReadLink.name(),
    params(OfLink, OnDomain),
    responses(
        (status = 200, description = "The link", body = Link, headers(("ETag" = String))),
        (status = 404, description = "No such link, or another owner's"),
        (status = 410, description = "It was deleted"),
    ),
)]
pub(super) async fn read(State(api): Api, code: InPath, request: Request) -> Answer {
    let (call, [domain]) = ApiCall::begin(&api, request, Action::ReadLink, ["domain"]).await?;
    let address = LinkRef { domain: domain.as_deref(), code: &segment(code) };
    answer_link(StatusCode::OK, &call.service.read_link(address).await?)
}

/// Change a link
#[utoipa::path(
    patch, path = "/api/v1/links/{code}", tag = "links", operation_id = Action::EditLink.name(),
    params(OfLink, OnDomain, IfMatch),
    request_body = LinkPatch,
    responses(
        (status = 200, description = "The link as it now is", body = Link, headers(("ETag" = String))),
        (status = 404, description = "No such link, or another owner's"),
        (status = 410, description = "It was deleted"),
        (status = 412, description = "It has changed since that ETag"),
    ),
)]
pub(super) async fn edit(State(api): Api, code: InPath, request: Request) -> Answer {
    let versions = headers::if_match(request.headers());
    let (call, [domain]) = ApiCall::begin(&api, request, Action::EditLink, ["domain"]).await?;
    let address = LinkRef { domain: domain.as_deref(), code: &segment(code) };
    let patch = call.read(LinkPatch::from_json)?;
    answer_link(StatusCode::OK, &call.service.edit_link(address, patch, versions.as_deref()).await?)
}

/// Delete a link
///
/// It can be brought back for as long as the history is kept, unless it is erased.
#[utoipa::path(
    delete, path = "/api/v1/links/{code}", tag = "links", operation_id = Action::DeleteLink.name(),
    params(
        OfLink,
        OnDomain,
        IfMatch,
        ("erase" = Option<bool>, Query, nullable = false, description = "Also remove its history and clicks, for good. The link may have been deleted before."),
    ),
    responses(
        (status = 204, description = "It is gone"),
        (status = 404, description = "No such link, or another owner's"),
        (status = 410, description = "It was deleted before"),
        (status = 412, description = "It has changed since that ETag"),
    ),
)]
pub(super) async fn delete(State(api): Api, code: InPath, request: Request) -> Answer<StatusCode> {
    let versions = headers::if_match(request.headers());
    let (call, [domain, erase]) =
        ApiCall::begin(&api, request, Action::DeleteLink, ["domain", "erase"]).await?;
    let address = LinkRef { domain: domain.as_deref(), code: &segment(code) };
    if query::flag("erase", erase)? {
        call.service.erase_link(address, versions.as_deref()).await?;
    } else {
        call.service.delete_link(address, versions.as_deref()).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Draw a link's QR code
#[utoipa::path(
    get, path = "/api/v1/links/{code}/qr", tag = "links", operation_id = Action::DrawQr.name(),
    params(
        OfLink,
        OnDomain,
        ("format" = inline(Option<QrFormat>), Query, nullable = false, description = "`svg` unless given"),
        ("size" = Option<u32>, Query, nullable = false, minimum = 64, maximum = 2048, description = "The width and height in pixels; 512 unless given"),
    ),
    responses(
        (status = 200, description = "The short URL as a QR code", content(("image/svg+xml"), ("image/png"))),
        (status = 404, description = "No such link, or another owner's"),
        (status = 410, description = "It was deleted"),
    ),
)]
pub(super) async fn draw_qr(State(api): Api, code: InPath, request: Request) -> Answer {
    let (call, [domain, format, size]) =
        ApiCall::begin(&api, request, Action::DrawQr, ["domain", "format", "size"]).await?;
    let format = format.map_or(Ok(QrFormat::Svg), |word| word.parse());
    let format = format.map_err(|cause| FieldError::new("format", cause))?;
    let size = qr::check_size(query::number("size", size)?.unwrap_or(qr::DEFAULT_SIZE))?;
    let url =
        call.service.short_url(LinkRef { domain: domain.as_deref(), code: &segment(code) }).await?;
    let content_type = match format {
        QrFormat::Svg => HeaderValue::from_static("image/svg+xml"),
        QrFormat::Png => HeaderValue::from_static("image/png"),
    };
    let _permit = api.worker.memory.for_owner(call.service.owner()).await?;
    Ok(call.answer_with(content_type, qr::draw(url, format, size).await?)?)
}

pub(super) fn answer_link(
    status: StatusCode,
    VersionedLink { link, version }: &VersionedLink,
) -> Answer {
    let tag = HeaderValue::try_from(format!("\"{version}\"")).expect("digits in quotes");
    let mut response = answer(status, link)?;
    response.headers_mut().insert(header::ETAG, tag);
    Ok(response)
}

//! `GET /links` and `/bulk`.

use axum::extract::{Request, State};
use http::StatusCode;
use terse_api::{Bulk, BulkStep, DEFAULT_PAGE, LinkPage, LinkQuery, LinkState, MAX_BATCH};

use super::{
    Answer, Api, ApiState,
    call::{ApiCall, answer},
    document::{OnDomain, Paged},
};
use crate::{
    http::{problem::Problem, query},
    service::{Action, Paging},
};

/// List and search links
///
/// Newest first. A page may be short, or empty, and yet not be the last: go on until `next` is null.
#[utoipa::path(
    get, path = "/api/v1/links", tag = "links", operation_id = Action::ListLinks.name(),
    params(
        ("tag" = Option<String>, Query, nullable = false),
        ("q" = Option<String>, Query, nullable = false, description = "Words that must all occur in the code, destination, title or tags"),
        ("owner" = Option<String>, Query, nullable = false, description = "For admins, who without it get everybody's links"),
        ("domain" = Option<String>, Query, nullable = false, description = "Without it, the links of all domains"),
        ("state" = inline(Option<LinkState>), Query, nullable = false, description = "`deleted` lists the links that can be brought back, the last deleted first"),
        Paged,
    ),
    responses(
        (status = 200, description = "A page of links", body = LinkPage),
        (status = 403, description = "Only an admin may name another owner"),
    ),
)]
pub(super) async fn list(State(api): Api, request: Request) -> Answer {
    let (call, query) = begin(&api, request, Action::ListLinks).await?;
    let limit = query.limit.unwrap_or(DEFAULT_PAGE);
    let _permit = api.worker.memory.for_page(&call.service, limit).await?;
    let page = call.service.list_links(query).await?;
    call.answer_page(&page)
}

/// Admits a list or an export, and reads the query that they share.
pub(super) async fn begin(
    api: &ApiState,
    request: Request,
    action: Action,
) -> Result<(ApiCall<'_>, LinkQuery), Problem> {
    let names = ["tag", "q", "owner", "domain", "state", "limit", "cursor"];
    let (call, [tag, q, owner, domain, state, limit, cursor]) =
        ApiCall::begin(api, request, action, names).await?;
    let Paging { limit, cursor } = query::paging([limit, cursor])?;
    let state = query::parsed("state", state)?;
    Ok((call, LinkQuery { tag, q, owner, domain, state, limit, cursor, ..LinkQuery::default() }))
}

/// Disable, enable, delete or transfer all links of a tag or an owner
///
/// Each call is one step of up to 1,000 links. Repeat it with `next` as the `cursor` until that is
/// null. A step that failed can be made again. All steps can be undone by their `operation`.
#[utoipa::path(
    post, path = "/api/v1/bulk", tag = "links", operation_id = Action::ChangeLinks.name(),
    params(OnDomain),
    request_body = Bulk,
    responses((status = 200, description = "What this step did", body = BulkStep)),
)]
pub(super) async fn change(State(api): Api, request: Request) -> Answer {
    let (call, [domain]) = ApiCall::begin(&api, request, Action::ChangeLinks, ["domain"]).await?;
    let mut bulk = call.read(Bulk::from_json)?;
    query::join_domain(&mut bulk.domain, &domain)?;
    let _permit = api.worker.memory.for_page(&call.service, MAX_BATCH).await?;
    answer(StatusCode::OK, &call.service.change_links(bulk).await?)
}

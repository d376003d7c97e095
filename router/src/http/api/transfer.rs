//! `/import` and `/export`.

use axum::extract::{Request, State};
use terse_api::{
    ExportPage, Import, ImportOptions, ImportResult, ImportResults, MAX_PAGE, OperationId,
    PortableLink,
};

use super::{Answer, Api, batch, call::ApiCall, document::OnDomain, lists};
use crate::{
    http::{problem::Problem, query},
    service::Action,
};

/// Import links
///
/// Each keeps its code. One that is refused does not stop the rest, and the same call can be made
/// again at any time. At most 32 may have a `password`.
#[utoipa::path(
    post, path = "/api/v1/import", tag = "links", operation_id = Action::ImportLinks.name(),
    params(
        OnDomain,
        ("overwrite" = Option<bool>, Query, nullable = false, description = "A link that exists takes the fields that are given, and one that was deleted comes back"),
        ("force" = Option<bool>, Query, nullable = false, description = "With `overwrite`, also replace a link that was changed after the item's `updated_at` or `created_at`"),
        ("operation" = inline(Option<OperationId>), Query, nullable = false, description = "The `operation` of an earlier call of the same import"),
        ("dry_run" = Option<bool>, Query, nullable = false, description = "Say what would happen, and change nothing"),
    ),
    request_body = Import,
    responses((status = 200, description = "A result for each link, in order", body = ImportResults)),
)]
pub(super) async fn import(State(api): Api, request: Request) -> Answer {
    let names = ["domain", "overwrite", "force", "operation", "dry_run"];
    let (mut call, [domain, overwrite, force, operation, dry_run]) =
        ApiCall::begin(&api, request, Action::ImportLinks, names).await?;
    let options = ImportOptions {
        overwrite: query::flag("overwrite", overwrite)?,
        force: query::flag("force", force)?,
        operation: query::parsed("operation", operation)?,
        dry_run: query::flag("dry_run", dry_run)?,
        ..ImportOptions::default()
    };
    let links = batch::read(&mut call, &domain, PortableLink::from_json, |link| {
        (&mut link.domain, &link.tags, &link.targets)
    })
    .await?;
    let (results, operation) = call.service.import_links(links, options).await?;
    let results = results.into_iter().map(|it| match it {
        Ok(link) => ImportResult::Link(link),
        Err(error) => ImportResult::Error(Problem::from(error).into()),
    });
    batch::answer(call, &ImportResults { results: results.collect(), operation })
}

/// Export links
///
/// With every stored field, newest first. Go on until `next` is null. A large export is
/// faster in parts, which are in no particular order and can be read at the same time.
#[utoipa::path(
    get, path = "/api/v1/export", tag = "links", operation_id = Action::ExportLinks.name(),
    params(
        ("tag" = Option<String>, Query, nullable = false),
        ("q" = Option<String>, Query, nullable = false, description = "Words that must all occur in the code, destination, title or tags"),
        ("owner" = Option<String>, Query, nullable = false, description = "For admins, who without it get everybody's links"),
        ("domain" = Option<String>, Query, nullable = false, description = "Without it, the links of all domains"),
        ("limit" = Option<u32>, Query, nullable = false, minimum = 1, maximum = 1000, description = "1000 unless given"),
        ("cursor" = Option<String>, Query, nullable = false, description = "The `next` of the page before, or `N/M` to begin the Nth of M parts"),
    ),
    responses(
        (status = 200, description = "A page of links", body = ExportPage),
        (status = 403, description = "Only an admin may name another owner"),
    ),
)]
pub(super) async fn export(State(api): Api, request: Request) -> Answer {
    let (call, mut query) = lists::begin(&api, request, Action::ExportLinks).await?;
    let limit = *query.limit.get_or_insert(MAX_PAGE);
    let _permit = api.worker.memory.for_page(&call.service, limit).await?;
    let page = call.service.export_links(query).await?;
    call.answer_page(&page)
}

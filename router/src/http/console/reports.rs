//! The queue of abuse reports, for admins.

use askama::Template;
use terse_api::{DEFAULT_PAGE, ReportPage, Verdict};

use super::{Answer, NO_PAGE, layout::Layout, link::after_delete, request::SignedInRequest, show};
use crate::service::Action;

#[derive(Template)]
#[template(path = "console/reports.html")]
struct Reports<'a> {
    layout: &'a Layout,
    page: ReportPage,
}

pub(super) async fn page(call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::ListReports)?;
    let _permit = call.memory().for_page(&call.service, DEFAULT_PAGE).await?;
    let page = call.service.list_reports(&call.paging()).await?;
    call.show(&Reports { layout: &call.layout, page })
}

pub(super) async fn delete_page(call: SignedInRequest<'_>, code: &str) -> Answer {
    call.service.authorize(Action::ResolveReport)?;
    let link = call.service.read_link(call.address(code)).await?.link;
    call.confirm("Delete", show::bare(&link.short_url), &after_delete(&call), "/-/reports")
}

pub(super) async fn resolve(call: SignedInRequest<'_>, code: &str, verdict: &str) -> Answer {
    let verdict: Verdict = verdict.parse().map_err(|_| NO_PAGE)?;
    call.service.resolve_report(call.address(code), verdict).await?;
    Ok(call.go_to(&format!("/-/reports?done={verdict}")))
}

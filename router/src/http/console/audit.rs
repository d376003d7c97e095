//! The changes to keys, owners, domains and rules, for admins.

use askama::Template;
use terse_api::{AuditEvent, AuditKind, AuditPage, AuditQuery, DEFAULT_PAGE};

use super::{Answer, form::Form, layout::Layout, request::SignedInRequest, show};
use crate::{http::query, service::ServiceError};

/// The fields of one change that are shown. A list of rules may have thousands.
const MAX_FIELDS: usize = 20;

#[derive(Template)]
#[template(path = "console/audit.html")]
struct Audit<'a> {
    layout: &'a Layout,
    form: &'a Form,
    page: AuditPage,
}

fn headline(AuditEvent { kind, action, subject, owner, .. }: &AuditEvent) -> String {
    let verb = match (&**action, kind) {
        ("create", _) => "Added",
        ("delete", AuditKind::Key) => "Revoked",
        ("delete", _) => "Removed",
        _ => "Changed",
    };
    match (kind, owner) {
        (AuditKind::Rule, _) => format!("{verb} {}", show::counted(subject, "rule")),
        (AuditKind::Key, Some(owner)) => format!("{verb} key {subject} of {owner}"),
        _ => format!("{verb} {kind} {subject}"),
    }
}

pub(super) async fn page(mut call: SignedInRequest<'_>) -> Answer {
    let _permit = call.memory().for_page(&call.service, DEFAULT_PAGE).await?;
    let [q, kind, owner] = ["q", "kind", "owner"].map(|name| {
        call.form.add(name, call.query().get(name));
        call.query().owned(name)
    });
    let (kind, cursor) = (query::parsed("kind", kind)?, call.query().owned("cursor"));
    let page = match call
        .service
        .read_audit(AuditQuery { kind, owner, q, cursor, ..AuditQuery::default() })
        .await
    {
        Err(error @ ServiceError::Field(_)) => {
            call.form.refuse(error);
            AuditPage::new(Vec::new(), None)
        }
        page => page?,
    };
    call.show(&Audit { layout: &call.layout, form: &call.form, page })
}

//! The past of links: one link's versions, the changes to all, and undoing or erasing them.

use askama::Template;
use terse_api::{
    ChangePage, ChangeQuery, DEFAULT_PAGE, LinkAction, LinkVersion, MAX_BATCH, MAX_PAGE, Undo,
    UndoOperation, UndoStep,
};
use terse_model::Version;

use super::{Answer, layout::Layout, request::SignedInRequest, show};
use crate::{
    clock,
    service::{Action, Paging, ServiceError},
};

const AFTER_ERASE: &str = "The link stops working, and its destination, its history and its clicks \
    are removed for good. This cannot be undone, and the link cannot be imported again.";

const AFTER_UNDO: &str = "Each link that this bulk change or import changed becomes what it was \
    before, and those that it created are deleted. Links that were changed since are left alone.";

/// How far back the page of changes can begin: its name in the query, its label, and its hours.
const SPANS: [(&str, &str, u64); 4] = [
    ("hour", "Last hour", 1),
    ("day", "Last day", 24),
    ("week", "Last week", 7 * 24),
    ("all", "All", 3650 * 24),
];

#[derive(Template)]
#[template(path = "console/history.html")]
struct History<'a> {
    layout: &'a Layout,
    code: &'a str,
    domain: Option<String>,
    /// There is at least the current one.
    versions: Vec<LinkVersion>,
}

impl History<'_> {
    fn path(&self, rest: &str) -> String {
        show::path_of("links", self.code, &self.domain, rest)
    }

    fn changed(&self, index: &usize) -> String {
        let earlier = self.versions.get(index + 1);
        earlier.map(|it| self.versions[*index].changed_fields(it).join(", ")).unwrap_or_default()
    }

    fn is_erased(&self) -> bool {
        self.versions[0].action == LinkAction::Erase
    }
}

#[derive(Template)]
#[template(path = "console/changes.html")]
struct Changes<'a> {
    layout: &'a Layout,
    span: &'a str,
    page: ChangePage,
}

#[derive(Template)]
#[template(path = "console/undone.html")]
struct Undone<'a> {
    layout: &'a Layout,
    step: UndoStep,
}

fn path_of(call: &SignedInRequest<'_>, code: &str, rest: &str) -> String {
    show::path_of("links", code, &call.query().owned("domain"), rest)
}

pub(super) async fn page(call: SignedInRequest<'_>, code: &str) -> Answer {
    let _permit = call.memory().for_history(&call.service).await?;
    let all = Paging { limit: Some(MAX_PAGE), cursor: None };
    let versions = call.service.read_history(call.address(code), &all).await?.versions;
    call.show(&History {
        layout: &call.layout,
        code,
        domain: call.query().owned("domain"),
        versions,
    })
}

/// The form names the version that its page showed, so that sending it twice undoes only once.
pub(super) async fn undo(call: SignedInRequest<'_>, code: &str) -> Answer {
    let _permit = call.memory().for_history(&call.service).await?;
    let undo = Undo { to: call.form.get("to").parse().ok() };
    let seen = Vec::from_iter(call.form.get("version").parse().map(Version));
    Ok(call.go_to(&match call.service.undo_link(call.address(code), undo, Some(&seen)).await {
        Err(ServiceError::Outdated) => {
            show::with(&path_of(&call, code, "/history"), "done", "newer")
        }
        undone => show::with(&show::link_path(&undone?.link, ""), "done", "undone"),
    }))
}

pub(super) async fn erase_page(call: SignedInRequest<'_>, code: &str) -> Answer {
    call.service.authorize(Action::EraseLink)?;
    let _permit = call.memory().for_history(&call.service).await?;
    call.service.read_history(call.address(code), &Paging { limit: Some(1), cursor: None }).await?;
    let name = call.query().owned("domain").map_or(code.into(), |host| format!("{host}/{code}"));
    call.confirm("Erase", &name, AFTER_ERASE, &path_of(&call, code, "/history"))
}

pub(super) async fn erase(call: SignedInRequest<'_>, code: &str) -> Answer {
    call.service.erase_link(call.address(code), None).await?;
    Ok(call.go_to("/-/links?done=erased"))
}

pub(super) async fn changes(call: SignedInRequest<'_>) -> Answer {
    let _permit = call.memory().for_page(&call.service, DEFAULT_PAGE).await?;
    let chosen = SPANS.into_iter().find(|(name, ..)| call.query().is("span", name));
    let (span, _, hours) = chosen.unwrap_or(SPANS[0]);
    let cursor = call.query().owned("cursor");
    let since = (clock::wall() - std::time::Duration::from_hours(hours)).timestamp();
    let since = cursor.is_none().then_some(since);
    let page =
        call.service.read_changes(ChangeQuery { since, cursor, ..Default::default() }).await?;
    call.show(&Changes { layout: &call.layout, span, page })
}

pub(super) fn undo_operation_page(call: SignedInRequest<'_>, id: &str) -> Answer {
    call.service.authorize(Action::UndoOperation)?;
    let id: terse_api::OperationId = id.parse().map_err(|_| super::NO_PAGE)?;
    call.confirm("Undo", &format!("operation {id}"), AFTER_UNDO, "/-/changes")
}

pub(super) async fn undo_operation(call: SignedInRequest<'_>, id: &str) -> Answer {
    let _permit = call.memory().for_page(&call.service, MAX_BATCH).await?;
    let undo = UndoOperation { cursor: call.form.owned("cursor") };
    let step = call.service.undo_operation(id, undo).await?;
    call.show(&Undone { layout: &call.layout, step })
}

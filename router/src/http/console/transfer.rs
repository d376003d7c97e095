//! Giving one link, a tag's links or all of an owner's links to another owner.

use std::time::Duration;

use askama::Template;
use terse_api::{Bulk, BulkAction, BulkStep, LinkPatch, MAX_BATCH, Role};

use super::{Answer, form::Form, layout::Layout, request::SignedInRequest, show};
use crate::{clock, http::problem::Problem, service::Action};

/// A transfer that takes longer shows how far it has come, and offers to go on.
const TIME_PER_PAGE: Duration = Duration::from_secs(10);

#[derive(Template)]
#[template(path = "console/transfer.html")]
struct Transfer<'a> {
    layout: &'a Layout,
    form: &'a Form,
    subject: &'a str,
    from: &'a str,
    /// Whether it is about many links, which a tag can narrow.
    is_bulk: bool,
    back: &'a str,
}

impl Transfer<'_> {
    /// The name of the field for the recipient, as the API calls it.
    fn field(&self) -> &'static str {
        if self.is_bulk { "to" } else { "owner" }
    }

    fn recipients(&self) -> impl Iterator<Item = &str> {
        let teams = self.layout.me.iter().flat_map(|me| &me.teams);
        teams.filter(|it| it.role != Role::Viewer && it.owner != self.from).map(|it| &*it.owner)
    }
}

#[derive(Template)]
#[template(path = "console/transferred.html")]
struct Transferred<'a> {
    layout: &'a Layout,
    form: &'a Form,
    changed: u64,
    step: BulkStep,
}

pub(super) async fn link_page(call: SignedInRequest<'_>, code: &str) -> Answer {
    call.service.authorize(Action::EditLink)?;
    let link = call.service.read_link(call.address(code)).await?.link;
    let (subject, back) = (show::bare(&link.short_url), &show::link_path(&link, ""));
    let (layout, form) = (&call.layout, &call.form);
    call.show(&Transfer { layout, form, subject, from: &link.owner, is_bulk: false, back })
}

pub(super) async fn link(mut call: SignedInRequest<'_>, code: &str) -> Answer {
    let patch =
        LinkPatch { owner: Some(call.form.get("owner").trim().to_owned()), ..LinkPatch::default() };
    match call.service.edit_link(call.address(code), patch, None).await {
        Ok(_) => Ok(call.go_to("/-/links?done=transferred")),
        Err(error) => {
            call.form.refuse(error);
            link_page(call, code).await
        }
    }
}

pub(super) async fn owner_page(call: SignedInRequest<'_>, name: &str) -> Answer {
    call.service.authorize(Action::ChangeLinks)?;
    let from = &call.service.read_owner(name).await?.name;
    let (subject, back) = (&format!("the links of {from}"), &show::owner_path(from, ""));
    call.show(&Transfer {
        layout: &call.layout,
        form: &call.form,
        subject,
        from,
        is_bulk: true,
        back,
    })
}

pub(super) async fn owner(mut call: SignedInRequest<'_>, name: &str) -> Answer {
    let mut changed = call.form.get("changed").parse().unwrap_or(0);
    match run(&call, name, &mut changed).await {
        Ok(step) => {
            call.show(&Transferred { layout: &call.layout, form: &call.form, changed, step })
        }
        Err(error) => {
            let so_far = format!(
                "It stopped after {}. {}",
                show::counted(changed, "link"),
                show::explain(&error)
            );
            if changed > 0 {
                call.form.refuse_as("", &so_far, error)
            } else {
                call.form.refuse(error)
            }
            owner_page(call, name).await
        }
    }
}

/// Adds to `changed`, and returns the last step.
async fn run(
    call: &SignedInRequest<'_>,
    name: &str,
    changed: &mut u64,
) -> Result<BulkStep, Problem> {
    let (form, end) = (&call.form, clock::now() + TIME_PER_PAGE);
    let _permit = call.memory().for_page(&call.service, MAX_BATCH).await?;
    let mut bulk = Bulk::new(BulkAction::Transfer);
    (bulk.owner, bulk.tag) = (Some(name.to_owned()), form.owned("tag"));
    (bulk.to, bulk.cursor) = (form.owned("to"), form.owned("cursor"));
    loop {
        let step = call.service.change_links(bulk.clone()).await?;
        *changed = changed.saturating_add(step.changed);
        if step.next.is_none() || end <= clock::now() {
            return Ok(step);
        }
        bulk.cursor = step.next;
        call.service.reauthenticate().await?;
    }
}

//! Webhooks, with the state of their deliveries.

use askama::Template;
use serde_json::json;
use terse_api::{Event, IssuedWebhook, NewWebhook, WebhookPage};

use super::{Answer, form::Form, layout::Layout, request::SignedInRequest, show};
use crate::service::Action;

#[derive(Template)]
#[template(path = "console/webhooks.html")]
struct Webhooks<'a> {
    layout: &'a Layout,
    form: &'a Form,
    page: WebhookPage,
    issued: Option<IssuedWebhook>,
}

impl Webhooks<'_> {
    /// All events are ticked in a form that has not been sent yet.
    fn is_ticked(&self, event: &Event) -> bool {
        !self.form.is_used("url") || self.form.all("events").any(|it| it == event.as_str())
    }
}

pub(super) async fn page(call: &SignedInRequest<'_>, issued: Option<IssuedWebhook>) -> Answer {
    let page = call.service.list_webhooks(&call.paging()).await?;
    call.show(&Webhooks { layout: &call.layout, form: &call.form, page, issued })
}

/// The answer is the page itself and not a redirect, since only it can hold the secret.
pub(super) async fn create(mut call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::CreateWebhook)?;
    let (form, events) = (&call.form, Vec::from_iter(call.form.all("events")));
    let new = json!({"url": form.filled("url"), "owner": form.filled("owner"), "events": events});
    match async {
        call.check_owner_of(form)?;
        call.service.create_webhook(NewWebhook::from_json(new)?).await
    }
    .await
    {
        Ok(issued) => page(&SignedInRequest { form: Form::default(), ..call }, Some(issued)).await,
        Err(error) => {
            call.form.refuse(error);
            page(&call, None).await
        }
    }
}

pub(super) async fn delete_page(call: SignedInRequest<'_>, id: &str) -> Answer {
    let webhook = call.service.read_webhook(id).await?;
    let consequence = "It gets no more events, including those that are still waiting for it.";
    call.confirm("Delete", &format!("the webhook to {}", webhook.url), consequence, "/-/webhooks")
}

pub(super) async fn delete(call: SignedInRequest<'_>, id: &str) -> Answer {
    call.service.delete_webhook(id).await?;
    Ok(call.go_to("/-/webhooks?done=removed"))
}

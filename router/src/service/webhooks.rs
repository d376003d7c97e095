//! Creates, lists and deletes webhooks. [`crate::webhooks`] sends their events.

use futures_util::future::try_join_all;
use terse_api::{self as api, Event, FieldError, IssuedWebhook, NewWebhook, WebhookPage};
use terse_model::{EventKind, RegistryCommand, Role, Webhook, WebhookId, WebhookSecret};
use terse_protocol::AuxId;

use super::{Action, Paging, Service, ServiceError, cursor::List, subject::Subject};
use crate::{clock, links::Links, webhooks};

const NO_WEBHOOK: ServiceError = ServiceError::NotFound("no webhook has this ID");

impl Service<'_> {
    pub async fn create_webhook(&self, new: NewWebhook) -> Result<IssuedWebhook, ServiceError> {
        self.authorize(Action::CreateWebhook)?;
        self.links.check_version("webhook", Links::HISTORY)?;
        let url = self.state.shared.settings.webhook_policy.check(new.url.trim());
        let url = url.map_err(|cause| FieldError::new("url", cause))?;
        let events = new.events.unwrap_or(Event::ALL.into());
        let mut events = Vec::from_iter(events.into_iter().map(EventKind::from));
        events.sort_unstable();
        events.dedup();
        if events.is_empty() {
            return Err(FieldError::new("events", "must name at least one event").into());
        }
        let webhook = Webhook {
            id: WebhookId(rand::random()),
            owner: self.selected_owner(&new.owner)?,
            url: url.to_string(),
            events,
            secret: WebhookSecret(rand::random()),
            created_at: clock::wall(),
            starts_after: self.links.client.end_of_changes().await?.time.0,
        };
        let origin = Some(url.origin().ascii_serialization());
        self.audit.begin([Subject::Webhook { webhook: webhook.id.to_string(), origin }]);
        self.apply_command(RegistryCommand::AddWebhook(webhook.clone().into())).await??;
        let about = self.describe(|describe| describe.webhook(&webhook, &[]));
        Ok(IssuedWebhook::new(webhooks::show_secret(&webhook.secret), about))
    }

    pub async fn list_webhooks(&self, paging: &Paging) -> Result<WebhookPage, ServiceError> {
        self.authorize(Action::ListWebhooks)?;
        let (webhooks, next) = self.with_registry(|registry| {
            let own = registry.webhooks().filter(|webhook| self.may_manage(webhook));
            List::Webhooks.page(own.map(|webhook| (webhook.id.0, webhook.clone())), paging)
        })?;
        let described = Vec::from_iter(webhooks.iter().map(|webhook| self.with_state(webhook)));
        Ok(WebhookPage::new(try_join_all(described).await?, next))
    }

    pub async fn read_webhook(&self, id: &str) -> Result<api::Webhook, ServiceError> {
        self.authorize(Action::ReadWebhook)?;
        self.with_state(&self.webhook(id)?).await
    }

    pub async fn delete_webhook(&self, id: &str) -> Result<(), ServiceError> {
        self.authorize(Action::DeleteWebhook)?;
        let id = self.webhook(id)?.id;
        self.audit.begin([Subject::Webhook { webhook: id.to_string(), origin: None }]);
        Ok(self.apply_command(RegistryCommand::RemoveWebhook(id)).await??)
    }

    fn may_manage(&self, webhook: &Webhook) -> bool {
        self.principal.role == Role::Admin || webhook.owner == Some(self.owner())
    }

    fn webhook(&self, id: &str) -> Result<Webhook, ServiceError> {
        let id = WebhookId(id.parse().map_err(|_| NO_WEBHOOK)?);
        let webhook = self.with_registry(|registry| registry.webhook(id).cloned());
        webhook.filter(|webhook| self.may_manage(webhook)).ok_or(NO_WEBHOOK)
    }

    async fn with_state(&self, webhook: &Webhook) -> Result<api::Webhook, ServiceError> {
        let ids = [AuxId::of_changes(webhook.id), AuxId::of_clicks(webhook.id)];
        let states =
            try_join_all(ids.map(|id| webhooks::StoredState::load(&self.links, id))).await?;
        let states = Vec::from_iter(states.into_iter().map(|stored| stored.deliveries));
        Ok(self.describe(|describe| describe.webhook(webhook, &states)))
    }
}

//! Calls on webhooks.

use reqwest::{Method, StatusCode};
use terse_api::WebhookPage;

use crate::retry::Repeat;
use crate::{Client, Error, IssuedWebhook, NewWebhook, Pages, Webhook};

impl Client {
    /// Creates a webhook. Its secret is in this response and is never shown again.
    pub async fn create_webhook(&self, webhook: &NewWebhook) -> Result<IssuedWebhook, Error> {
        let request = self.api(Method::POST, &["webhooks"])?.json(webhook);
        self.send(request, Repeat::IfNothingChanged).await?.json()
    }

    /// Lists the owner's webhooks, or all of them for an admin.
    pub fn webhooks(&self) -> Pages<Webhook> {
        Pages::of(self, "webhooks", |response| {
            response.json().map(|WebhookPage { webhooks, next, .. }| (webhooks, next))
        })
    }

    /// Reads a webhook, with the state of its deliveries.
    pub async fn get_webhook(&self, id: &str) -> Result<Webhook, Error> {
        self.send(self.api(Method::GET, &["webhooks", id])?, Repeat::Read).await?.json()
    }

    /// Deletes a webhook. The events that it has not been sent are dropped.
    pub async fn delete_webhook(&self, id: &str) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &["webhooks", id])?;
        self.send(request, Repeat::IfNothingChanged).await?.empty(StatusCode::NO_CONTENT)
    }
}

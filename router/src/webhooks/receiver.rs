//! Signs one event and posts it to a webhook's URL.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use reqwest::Url;
use ring::hmac;
use terse_model::{Webhook, WebhookSecret};

use crate::{clock, config::AddressPolicy, delivery::Deliverer};

/// Returns a secret as receivers' libraries expect it.
pub(crate) fn show_secret(secret: &WebhookSecret) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(secret.0))
}

/// The clients for `http` and for `https`. Each is made when it is first needed, since the second
/// loads the system's certificates.
pub(super) struct Deliverers {
    policy: AddressPolicy,
    by_scheme: Mutex<[Option<Deliverer>; 2]>,
}

impl Deliverers {
    pub fn new(policy: AddressPolicy) -> Self {
        for outcome in ["delivered", "failed"] {
            metrics::counter!("terse_webhook_attempts_total", "outcome" => outcome).increment(0);
        }
        Self { policy, by_scheme: Mutex::default() }
    }

    fn for_url(&self, url: &Url) -> reqwest::Result<Deliverer> {
        Ok(match &mut self.by_scheme.lock()[usize::from(url.scheme() == "https")] {
            Some(deliverer) => deliverer.clone(),
            empty => empty.insert(Deliverer::new(url, self.policy.clone())?).clone(),
        })
    }

    /// Makes one attempt to deliver the message `id`. An error is the cause, for the webhook's owner.
    pub async fn deliver(&self, webhook: &Webhook, id: &str, json: Bytes) -> Result<(), String> {
        let url = Url::parse(&webhook.url).map_err(|error| error.to_string())?;
        let deliverer =
            self.for_url(&url).map_err(|_| "the router cannot load its certificates")?;
        let seconds = clock::wall().timestamp().as_second().to_string();
        let signature = sign(&webhook.secret.0, id, &seconds, &json);
        let headers = [
            ("webhook-id", id),
            ("webhook-timestamp", &seconds),
            ("webhook-signature", &signature),
        ];
        let headers = HeaderMap::from_iter(headers.map(|(name, value)| {
            (HeaderName::from_static(name), HeaderValue::from_str(value).expect("it is ASCII"))
        }));
        let answer = deliverer.post(&url, headers, json).await;
        let outcome = if answer.is_ok() { "delivered" } else { "failed" };
        metrics::counter!("terse_webhook_attempts_total", "outcome" => outcome).increment(1);
        // The status alone decides.
        answer.map_err(|error| error.to_string())?.body().await.ok();
        Ok(())
    }
}

fn sign(secret: &[u8], id: &str, seconds: &str, body: &[u8]) -> String {
    let mut signer = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, secret));
    [id.as_bytes(), b".", seconds.as_bytes(), b".", body].iter().for_each(|it| signer.update(it));
    format!("v1,{}", BASE64_STANDARD.encode(signer.sign()))
}

//! A request to the console, before and after its sender is authenticated.

use std::sync::{Arc, OnceLock};

use askama::Template;
use axum::{body::Body, response::Response};
use http::{Request, header, request::Parts};
use terse_api::Me;

use super::{
    Answer,
    cookies::Cookie,
    form::Form,
    layout::{self, Confirm, Layout, NOTICES},
};
use crate::{
    http::{
        Worker, body, host_of,
        memory::{MemoryBudget, Reservation},
        problem::Problem,
    },
    request::ClientAddress,
    service::{Action, Audit, Credentials, LinkRef, Paging, Requester, Service, ServiceError},
};

/// The largest link with each of its bytes percent-encoded, or some thousands of rules.
pub(super) const MAX_FORM_BYTES: usize = 128 << 10;

/// The memory of a form that is parsed and shown again, as a multiple of its bytes.
const FORM_GROWTH: usize = 16;

/// A request to the console, whose sender may still be unknown.
pub(super) struct ConsoleRequest<'a> {
    pub worker: &'a Arc<Worker>,
    pub head: Parts,
    /// The path from the slash after the base path. It is `/-/` for the home page too.
    pub path: String,
    pub query: Form,
    pub client: ClientAddress,
    audit: Audit,
    /// The sender, once its key has been checked.
    me: OnceLock<Me>,
}

impl<'a> ConsoleRequest<'a> {
    pub fn new(worker: &'a Arc<Worker>, path: &str, request: Request<Body>) -> (Self, Body) {
        let (mut head, body) = request.into_parts();
        let request = Self {
            worker,
            path: if path.len() < 2 { "/-/".to_owned() } else { format!("/{path}") },
            query: Form::parse(head.uri.query().unwrap_or_default().as_bytes()),
            client: head.extensions.remove().expect("every call has its client's address"),
            audit: head.extensions.remove().expect("the observer has begun an audit"),
            me: OnceLock::new(),
            head,
        };
        (request, body)
    }

    pub fn host(&self) -> &str {
        host_of(&self.head.uri, &self.head.headers)
    }

    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.head.headers.get(name).map(|value| value.to_str().unwrap_or_default())
    }

    /// The defence against cross-site request forgery: whether the request is from this very
    /// origin. Browsers say so themselves over HTTPS, and otherwise name the origin of each `POST`.
    pub fn is_from_here(&self) -> bool {
        let is_ours = |origin: &str| {
            origin.split_once("://").is_some_and(|(_, host)| host.eq_ignore_ascii_case(self.host()))
        };
        match self.header("sec-fetch-site") {
            Some(site) => matches!(site, "same-origin" | "none"),
            None => self.header(header::ORIGIN).is_none_or(is_ours),
        }
    }

    /// Returns the API key or the session token in the request's cookie.
    pub fn key(&self) -> Result<String, ServiceError> {
        Cookie::SIGNED_IN.open(&self.worker.settings, &self.head.headers).ok_or(ServiceError::NoKey)
    }

    pub async fn service(&self) -> Result<Service<'a>, ServiceError> {
        let service = self.authenticate(Action::ReadMe, Credentials::Key(&self.key()?)).await?;
        self.me.set(service.me()?).ok();
        Ok(service)
    }

    pub async fn authenticate(
        &self,
        action: Action,
        credentials: Credentials<'_>,
    ) -> Result<Service<'a>, ServiceError> {
        self.worker.service.authenticate(action, self.sender(credentials), self.audit()).await
    }

    pub fn sender<'s>(&'s self, credentials: Credentials<'s>) -> Requester<'s> {
        Requester { credentials, client: self.client, host: self.host() }
    }

    pub fn audit(&self) -> Audit {
        self.audit.clone()
    }

    pub fn layout(&self) -> Layout {
        let notice = NOTICES.iter().find(|(word, _)| self.query.is("done", word));
        Layout {
            base: self.worker.settings.base_path.clone(),
            section: self.path.split('/').nth(2).unwrap_or_default().to_owned(),
            me: self.me.get().cloned(),
            notice: notice.map(|(_, text)| *text),
        }
    }
}

/// A console request whose sender is authenticated, or admitted under `--anonymous`.
pub(super) struct SignedInRequest<'a> {
    pub request: &'a ConsoleRequest<'a>,
    pub service: Service<'a>,
    pub layout: Layout,
    pub form: Form,
    pub _reservation: Reservation,
}

impl<'a> SignedInRequest<'a> {
    pub fn new(request: &'a ConsoleRequest<'a>, service: Service<'a>) -> Result<Self, Problem> {
        let _reservation = request.worker.memory.for_call(&service)?;
        Ok(Self { request, service, layout: request.layout(), form: Form::default(), _reservation })
    }

    pub async fn with_form(
        request: &'a ConsoleRequest<'a>,
        service: Service<'a>,
        body: Body,
    ) -> Result<Self, Problem> {
        let (bytes, mut reservation) =
            body::read(body, MAX_FORM_BYTES, request.worker.memory.for_call(&service)).await?;
        service.reauthenticate().await?;
        reservation.grow(FORM_GROWTH * bytes.len())?;
        let (layout, form) = (request.layout(), Form::parse(&bytes));
        Ok(Self { request, service, layout, form, _reservation: reservation })
    }

    /// Fails if `form` was shown for another owner, as after a switch in another tab.
    pub fn check_owner_of(&self, form: &Form) -> Result<(), ServiceError> {
        match (form.filled("acting_as"), &self.layout.me) {
            (Some(shown), Some(me)) if shown != me.owner => Err(ServiceError::Conflict(format!(
                "you now act as {}, not as {shown:.100}; send the form again if you mean that",
                me.owner
            ))),
            _ => Ok(()),
        }
    }

    pub fn query(&self) -> &'a Form {
        &self.request.query
    }

    pub fn memory(&self) -> &'a MemoryBudget {
        &self.request.worker.memory
    }

    pub fn address<'c>(&self, code: &'c str) -> LinkRef<'c>
    where
        'a: 'c,
    {
        LinkRef { domain: self.query().filled("domain"), code }
    }

    pub fn paging(&self) -> Paging {
        Paging { limit: None, cursor: self.query().owned("cursor") }
    }

    /// Renders a page, with the status of the form's error, if any. Its memory stays reserved until
    /// the client has read it.
    pub fn show(&self, page: &impl Template) -> Answer {
        let reservation = self.memory().for_call(&self.service)?;
        let html = reservation.keep_for(layout::render(page).into_bytes())?;
        Ok(self.form.mark(layout::respond(html)))
    }

    /// Renders the page that confirms a grave action. Cancelling leads to `back`.
    pub fn confirm(&self, verb: &str, subject: &str, consequence: &str, back: &str) -> Answer {
        self.show(&Confirm { layout: &self.layout, verb, subject, consequence, back })
    }

    /// Redirects to `path`, which follows the base path.
    pub fn go_to(&self, path: &str) -> Response {
        self.layout.redirect(path)
    }
}

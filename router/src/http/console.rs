//! The web console: server-rendered pages, one style sheet and one script.
//!
//! Like the API, it only translates between HTTP and the [`Service`](crate::service::Service), so
//! it has the same permissions, limits and audit log. Each page has a file here and a template in
//! `templates/console/`, which escapes every value. A change is a `POST` of a form, answered by a
//! redirect or by the same form with its error. Only an import needs the script.

mod assets;
mod audit;
mod chart;
mod cluster;
mod cookies;
mod domains;
mod export;
mod form;
mod history;
mod home;
mod import;
mod keys;
mod layout;
mod link;
mod link_form;
mod list;
mod owners;
mod reference;
mod reports;
mod request;
mod rules;
mod sessions;
mod show;
mod sign_in;
mod single_sign_on;
mod stats;
mod transfer;
mod webhooks;

use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use axum::{body::Body, response::Response};
use futures_util::FutureExt;
use http::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;

use self::{
    reference::Reference,
    request::{ConsoleRequest, SignedInRequest},
};
use super::{Worker, incoming::Incoming, observer::RequestObserver, problem::Problem};
use crate::service::ServiceError;

type Answer = Result<Response, Problem>;

/// One worker's handler for the console's pages.
pub(super) struct Console {
    worker: Arc<Worker>,
    reference: OnceLock<Reference>,
}

impl Console {
    pub fn new(worker: Arc<Worker>) -> Self {
        Self { worker, reference: OnceLock::new() }
    }

    /// `start` is where the request's path goes on after the base path and its slash.
    pub fn answer(
        self: &Arc<Self>,
        start: usize,
        request: Request<Incoming>,
        peer: IpAddr,
    ) -> super::Answer {
        let path = request.uri().path()[start..].to_owned();
        if let Some(asset) = assets::find(&path, &request) {
            return super::Answer::Now(asset);
        }
        let client = self.worker.proxies.client(peer, request.headers());
        let mut observer = RequestObserver::start(&self.worker, &request, &path, client);
        let mut request = request.map(Body::new);
        observer.attach(&mut request);
        let console = self.clone();
        let answer = async move {
            let (request, body) = ConsoleRequest::new(&console.worker, &path, request);
            let answer = console.serve(&request, body).await;
            Ok(observer.end(answer.unwrap_or_else(|problem| request.layout().error_page(&problem))))
        };
        super::Answer::Later(answer.boxed())
    }

    async fn serve(&self, request: &ConsoleRequest<'_>, body: Body) -> Answer {
        let is_post = request.head.method == Method::POST;
        if !is_post && !matches!(request.head.method, Method::GET | Method::HEAD) {
            let detail = "the console takes GET and POST";
            return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail));
        }
        if is_post && !request.is_from_here() {
            let detail = "a change must come from the console's own pages";
            return Err(ServiceError::Forbidden(detail).into());
        }
        let segments = request.path.split('/').skip(2).filter(|it| !it.is_empty());
        let segments =
            Vec::from_iter(segments.map(|it| percent_decode_str(it).decode_utf8_lossy()));
        let path = Vec::from_iter(segments.iter().map(|it| &**it));
        match (is_post, &path[..]) {
            (true, ["sign-in"]) => return sign_in::submit(request, body).await,
            (true, ["sign-out"]) => return Ok(sign_in::out(request).await),
            (false, ["oidc", "start"]) => return Ok(single_sign_on::start(request).await),
            (false, ["oidc", "callback"]) => return Ok(single_sign_on::callback(request).await),
            _ => {}
        }
        let (service, is_key_unknown) = match request.service().await {
            Err(ServiceError::NoKey) => (None, false),
            Err(ServiceError::UnknownKey | ServiceError::Expired(_)) => (None, true),
            // The cookie stays, since its access may come back. Meanwhile a key can sign in.
            Err(error @ (ServiceError::Forbidden(_) | ServiceError::Provider { .. })) => {
                return Ok(sign_in::refused(request, error));
            }
            service => (Some(service?), false),
        };
        let response = match (is_post, &path[..], service) {
            (false, ["sign-in"], _) => Ok(sign_in::page(request)),
            (false, ["docs"], _) => reference::page(request, &self.reference),
            (_, [], None) if self.worker.settings.anonymous => {
                home::anonymous(request, is_post, body).await
            }
            (false, [], None) => Ok(sign_in::page(request)),
            (_, _, None) => Ok(sign_in::first(request, is_post)),
            (false, path, Some(service)) => {
                get(SignedInRequest::new(request, service)?, path).await
            }
            (true, ["import"], Some(service)) => {
                import::submit(SignedInRequest::new(request, service)?, body).await
            }
            (true, path, Some(service)) => {
                post(SignedInRequest::with_form(request, service, body).await?, path).await
            }
        }?;
        // The cookie is deleted, or it would count as a guess at a key on every page.
        Ok(if is_key_unknown { sign_in::forget(request, response) } else { response })
    }
}

const NO_PAGE: ServiceError = ServiceError::NotFound("the console has no such page");

async fn get(call: SignedInRequest<'_>, path: &[&str]) -> Answer {
    match path {
        [] => home::page(call).await,
        ["links"] => list::page(call).await,
        ["links", code] => link::page(call, code).await,
        ["links", code, "edit"] => link::edit_page(call, code).await,
        ["links", code, "delete"] => link::delete_page(call, code).await,
        ["links", code, "history"] => history::page(call, code).await,
        ["links", code, "erase"] => history::erase_page(call, code).await,
        ["links", code, "transfer"] => transfer::link_page(call, code).await,
        ["changes"] => history::changes(call).await,
        ["operations", id, "undo"] => history::undo_operation_page(call, id),
        ["webhooks"] => webhooks::page(&call, None).await,
        ["webhooks", id, "delete"] => webhooks::delete_page(call, id).await,
        ["overview"] => stats::overview(call).await,
        ["import"] => import::page(call),
        ["export"] => export::download(call).await,
        ["owners"] => owners::page(call).await,
        ["owners", name] => owners::edit_page(call, name).await,
        ["owners", name, "transfer"] => transfer::owner_page(call, name).await,
        ["owners", name, "revoke"] => keys::revoke_all_page(call, name).await,
        ["sessions"] => sessions::page(call).await,
        ["audit"] => audit::page(call).await,
        ["keys"] => keys::page(call).await,
        ["keys", id, "revoke"] => keys::revoke_page(call, id),
        ["domains"] => domains::page(call),
        ["domains", host] => domains::edit_page(call, host),
        ["domains", host, "delete"] => domains::delete_page(call, host),
        ["rules"] => rules::page(call).await,
        ["reports"] => reports::page(call).await,
        ["reports", code, "delete"] => reports::delete_page(call, code).await,
        ["cluster"] => cluster::page(call).await,
        _ => Err(NO_PAGE.into()),
    }
}

async fn post(call: SignedInRequest<'_>, path: &[&str]) -> Answer {
    match path {
        [] => home::create(call).await,
        ["links", code, "edit"] => link::edit(call, code).await,
        ["links", code, "delete"] => link::delete(call, code).await,
        ["links", code, "undo"] => history::undo(call, code).await,
        ["links", code, "erase"] => history::erase(call, code).await,
        ["links", code, "transfer"] => transfer::link(call, code).await,
        ["links", code, action] => link::change(call, code, action).await,
        ["operations", id, "undo"] => history::undo_operation(call, id).await,
        ["webhooks"] => webhooks::create(call).await,
        ["webhooks", id, "delete"] => webhooks::delete(call, id).await,
        ["switch"] => sign_in::switch(call).await,
        ["owners"] => owners::create(call).await,
        ["owners", name] => owners::edit(call, name).await,
        ["owners", name, "transfer"] => transfer::owner(call, name).await,
        ["owners", name, "revoke"] => keys::revoke_all(call, name).await,
        ["sessions", "end"] => sessions::end_all(call).await,
        ["sessions", id, "end"] => sessions::end(call, id).await,
        ["keys"] => keys::create(call).await,
        ["keys", id, "revoke"] => keys::revoke(call, id).await,
        ["domains"] => domains::create(call).await,
        ["domains", host] => domains::edit(call, host).await,
        ["domains", host, "delete"] => domains::delete(call, host).await,
        ["rules"] => rules::set(call).await,
        ["rules", "delete"] => rules::delete(call).await,
        ["reports", code, verdict] => reports::resolve(call, code, verdict).await,
        _ => Err(NO_PAGE.into()),
    }
}

//! HTTP. Visits are told from the rest by their path, and pass through nothing that the API needs.

mod api;
mod connections;
mod pages;
mod visit;

use std::{convert::Infallible, sync::Arc};

pub(crate) use api::API_ROOM;
pub use api::hash_key;
use axum::response::Response;
pub(crate) use connections::serve;
use futures_util::{FutureExt, future::BoxFuture};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tower_service::Service;

use crate::worker::Worker;

enum Answer {
    Now(Response),
    Later(BoxFuture<'static, Result<Response, Infallible>>),
}

/// All that one worker serves.
struct Site {
    worker: Arc<Worker>,
    api: axum::Router,
}

impl Site {
    fn new(worker: Arc<Worker>) -> Self {
        Self { api: api::routes(worker.clone()), worker }
    }

    fn answer(&self, request: Request<Incoming>) -> Answer {
        let shared = &self.worker.shared;
        let whole = request.uri().path();
        let path = match whole.strip_prefix(shared.base_path.as_str()) {
            Some("") => "",
            Some(rest) if rest.starts_with('/') => &rest[1..],
            // A load balancer's probes know nothing of the base path.
            _ if whole.starts_with("/-/") => &whole[1..],
            _ => return Answer::Now(pages::not_found()),
        };
        if path == "api" || path.starts_with("api/") {
            return self.call_api(request);
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return Answer::Now(pages::method_not_allowed());
        }
        Answer::Now(match path {
            "" => pages::home(),
            "-/healthy" => pages::text(StatusCode::OK, "healthy\n"),
            "-/ready" if shared.ready.initialized() => pages::text(StatusCode::OK, "ready\n"),
            "-/ready" => pages::text(StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
            // Crawlers may follow links, so that a destination gets the credit for them.
            "robots.txt" => pages::text(StatusCode::OK, "User-agent: *\nDisallow: /api/\n"),
            code => return visit::answer(&self.worker, code),
        })
    }

    fn call_api(&self, request: Request<Incoming>) -> Answer {
        let mut request = request.map(axum::body::Body::new);
        if let Some(refusal) = api::shed(&self.worker, &mut request) {
            return Answer::Later(refusal.map(Ok).boxed());
        }
        let base = self.worker.shared.base_path.len();
        if base > 0 {
            let target = request.uri().path_and_query().map_or("", |target| target.as_str());
            *request.uri_mut() = target[base..].parse().expect("the end of a path is a path");
        }
        Answer::Later(self.api.clone().call(request).boxed())
    }
}

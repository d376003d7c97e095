//! Counts, times and logs an API call, however it ends.

use std::{sync::Arc, time::Instant};

use axum::{body::Body, response::Response};
use http::{Method, Request, StatusCode};

use super::problem::Failure;
use crate::{http::trail::Trail, request_log::Kind, stats::Route, worker::Worker};

/// nginx's status for a caller that left before its answer. These are often the slowest calls, so
/// leaving them out would flatter the times.
const ABANDONED: u16 = 499;

pub(in crate::http) struct Meter {
    worker: Arc<Worker>,
    route: Route,
    started: Instant,
    /// `None` once the call has been recorded.
    trail: Option<Trail>,
}

impl Meter {
    /// `path` is what follows the base path and its slash.
    pub fn start<B>(worker: &Arc<Worker>, request: &Request<B>, path: &str) -> Self {
        Self {
            worker: worker.clone(),
            route: route(request.method(), path),
            started: Instant::now(),
            trail: Some(Trail::of(request)),
        }
    }

    pub fn end(&mut self, mut response: Response) -> Response {
        let Some(trail) = self.trail.take() else { return response };
        let (stats, took) = (self.worker.stats(), self.started.elapsed());
        stats.count_call(self.route, response.status(), took);
        let failure = response.extensions_mut().remove::<Failure>();
        if let Some(reason) = failure.as_ref().and_then(|failure| failure.shed) {
            stats.count_shed(reason);
        }
        let cause = failure.map(|failure| failure.cause);
        trail.end(&self.worker, Kind::Call, response, Some(took), cause)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.trail.is_some() {
            let mut unsent = Response::new(Body::empty());
            *unsent.status_mut() = StatusCode::from_u16(ABANDONED).expect("it has three digits");
            self.end(unsent);
        }
    }
}

/// The router of the API cannot say, since a call may be shed before it gets there.
fn route(method: &Method, path: &str) -> Route {
    let names_link = path.starts_with("api/v1/links/");
    match *method {
        Method::POST if path == "api/v1/links" => Route::Create,
        Method::POST if path == "api/v1/batch" => Route::Batch,
        Method::GET | Method::HEAD if names_link => Route::Read,
        Method::PATCH if names_link => Route::Edit,
        Method::DELETE if names_link => Route::Delete,
        _ => Route::Other,
    }
}

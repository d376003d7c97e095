//! A visit, from its path to its answer.

use std::{
    net::IpAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use axum::response::Response;
use http::{HeaderName, HeaderValue, Request, StatusCode};
use hyper::body::Incoming;
use terse_model::{
    Key,
    path::{self, Candidate},
};

use super::{Answer, pages, trail::Trail};
use crate::{
    cache::Target,
    clock,
    cluster::Cause,
    lookup::Found,
    request_log::Kind,
    stats::{Origin, Shed, Verdict},
    worker::Worker,
};

const STALE: HeaderName = HeaderName::from_static("terse-stale");

/// `path` is what follows the base path and its slash.
pub(super) fn answer(
    worker: &Arc<Worker>,
    request: &Request<Incoming>,
    path: &str,
    peer: IpAddr,
) -> Answer {
    let client = || worker.shared.proxies.client(peer, request.headers());
    if let Err(wait) = worker.shared.limits.visit(client) {
        return Answer::Now(Trail::of(request).end_with_page(worker, pages::too_many(wait)));
    }
    if let Some(code) = path::plain(path)
        && let Ok(session) = worker.session()
        && let Some(target) = session.cached(&Key::on_default_domain(code))
    {
        let response = respond(worker, (Some(target), Origin::Cache));
        return Answer::Now(match response.status() {
            StatusCode::FOUND => response,
            _ => Trail::of(request).end_with_page(worker, response),
        });
    }
    let client = client();
    let (worker, candidates, trail) = (worker.clone(), path::candidates(path), Trail::of(request));
    Answer::Later(Box::pin(async move {
        let started = Instant::now();
        let is_guess = !candidates.is_empty();
        let found = first_link(&worker, candidates).await;
        if is_guess && matches!(found, Ok((None, _))) {
            worker.shared.limits.miss(client).ok();
        }
        let at_hand = matches!(found, Ok((_, Origin::Filter | Origin::Cache)));
        let took = (!at_hand).then(|| started.elapsed());
        if let Some(took) = took {
            worker.stats().miss_seconds.record(took);
        }
        Ok(match found.map(|found| respond(&worker, found)) {
            Ok(redirect) if redirect.status() == StatusCode::FOUND => redirect,
            Ok(page) => trail.end(&worker, Kind::Page, page, took, None),
            Err(cause) => fail(&worker, trail, took, cause),
        })
    }))
}

fn fail(worker: &Worker, mut trail: Trail, took: Option<Duration>, cause: Cause) -> Response {
    worker.stats().failed_visits.fetch_add(1, Relaxed);
    if cause == Cause::Overloaded {
        worker.stats().count_shed(Shed::Busy);
    }
    let page = pages::unavailable(trail.id());
    trail.end(worker, Kind::Page, page, took, Some(cause.to_string()))
}

/// A later candidate is tried only when the earlier is known to be absent, so that an outage can
/// never send a visitor to a similar code's link.
async fn first_link(worker: &Worker, candidates: Vec<Candidate>) -> Result<Found, Cause> {
    let mut costliest = Origin::Filter;
    for Candidate { code, alias_only } in candidates {
        let key = Key::on_default_domain(code);
        let (target, origin) = worker.session()?.look_up(&key, alias_only).await?;
        // A code's origin never changes, so even an old record shows that it is no alias.
        match target.filter(|target| target.is_alias || !alias_only) {
            Some(target) => return Ok((Some(target), origin.max(costliest))),
            None => costliest = costliest.max(origin.min(Origin::Replica)),
        }
    }
    Ok((None, costliest))
}

fn respond(worker: &Worker, (target, origin): Found) -> Response {
    let (verdict, mut response) = match target {
        None => (Verdict::NotFound, pages::not_found()),
        Some(Target { location: Some(location), expires_at, .. })
            if expires_at.is_none_or(|end| clock::wall() < end) =>
        {
            (Verdict::Redirect, pages::redirect(location))
        }
        Some(_) => (Verdict::Gone, pages::gone()),
    };
    worker.stats().count(origin, verdict);
    if origin == Origin::Stale {
        response.headers_mut().insert(STALE, HeaderValue::from_static("true"));
    }
    response
}

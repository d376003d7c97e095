//! A visit, from its path to its answer.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::response::Response;
use http::{HeaderName, HeaderValue};
use terse_model::{
    Key,
    path::{self, Candidate},
};

use super::{Answer, pages};
use crate::{cache::Target, clock, cluster::Cause, lookup::Found, stats::Origin, worker::Worker};

const STALE: HeaderName = HeaderName::from_static("terse-stale");

/// `path` is what follows the base path and its slash.
pub(super) fn answer(worker: &Arc<Worker>, path: &str) -> Answer {
    if let Some(code) = path::plain(path)
        && let Ok(session) = worker.session()
        && let Some(target) = session.cached(&Key::on_default_domain(code))
    {
        return Answer::Now(respond(worker, (Some(target), Origin::Cache)));
    }
    let (worker, candidates) = (worker.clone(), path::candidates(path));
    Answer::Later(Box::pin(async move {
        Ok(match first_link(&worker, candidates).await {
            Ok(found) => respond(&worker, found),
            Err(_) => {
                worker.stats().failed_visits.fetch_add(1, Relaxed);
                pages::unavailable()
            }
        })
    }))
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
    worker.stats().count(origin);
    let mut response = match target {
        None => pages::not_found(),
        Some(Target { location: Some(location), expires_at, .. })
            if expires_at.is_none_or(|end| clock::wall() < end) =>
        {
            pages::redirect(location)
        }
        Some(_) => pages::gone(),
    };
    if origin == Origin::Stale {
        response.headers_mut().insert(STALE, HeaderValue::from_static("true"));
    }
    response
}

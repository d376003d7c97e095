//! Sends a call to a router, times it, and decides whether it is ok, failed or unknown.

use std::error::Error as _;
use std::time::Duration;

use terse_client::{
    BatchResult, Client, Created, ETag, Error, Link, LinkPatch, NewLink, Problem, Retry, Visit,
};

use crate::cluster::FaultyCluster;
use crate::history::{Answer, Attempt, Call, Change, Clock, Failure, Op, Outcome, Reply, Request};

/// This is longer than a router works on a change, so that few outcomes are unknown.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A browser's user agent makes the clicks count as a person's, with all their details.
const USER_AGENT: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0";

/// A `Caller` sends calls to one router, and turns their results into events of the history.
pub(super) struct Caller {
    pub router: usize,
    /// This client sends each request once, with no idempotency key of its own, because a history
    /// must show every attempt.
    pub http: Client,
    pub clock: Clock,
    url: String,
}

impl Caller {
    pub fn new(cluster: &FaultyCluster, router: usize) -> Self {
        let url = cluster.inner.routers[router].url();
        Self {
            router,
            http: client(&url, &cluster.inner.spec.admin_key),
            clock: cluster.clock,
            url,
        }
    }

    /// Returns a client of the same router that holds another API key.
    pub fn with_key(&self, key: &str) -> Client {
        client(&self.url, key)
    }

    pub async fn call(&self, client: usize, call: Call) -> Op {
        let (router, start) = (self.router, self.clock.now());
        let outcome = send(&self.http, &call).await.unwrap_or_else(|error| of_error(&call, &error));
        Op { client, router, start, end: self.clock.now(), call, outcome }
    }

    /// Sends creates as one batch.
    pub async fn batch(&self, client: usize, calls: Vec<Call>) -> Vec<Op> {
        let links: Vec<_> = calls.iter().map(new_link).collect();
        let (router, start) = (self.router, self.clock.now());
        let results = self.http.create_batch(&links).await;
        let end = self.clock.now();
        let op = |(place, call): (usize, Call)| {
            let outcome = match results.as_ref().map(|results| results[place].clone()) {
                Ok(BatchResult::Link(link)) => of_link(link, None),
                Ok(BatchResult::Error(problem)) => of_problem(&call, &problem),
                Err(error) => of_error(&call, error),
            };
            Op { client, router, start, end, call, outcome }
        };
        calls.into_iter().enumerate().map(op).collect()
    }

    pub async fn create(&self, link: &NewLink, key: Option<&str>) -> Attempt {
        let send = async {
            let Created { link, is_new, .. } = self.http.create_with(link, key).await?;
            Ok(Outcome::Ok(Answer::Link { code: link.code, is_new }))
        };
        self.attempt(Request::Create, send).await
    }

    /// Visits a link that has a limit on visits.
    pub async fn visit_limited(&self, code: &str) -> Attempt {
        self.attempt(Request::Visit, async { self.http.visit(code).await.map(of_page) }).await
    }

    pub async fn head(&self, code: &str) -> Attempt {
        self.attempt(Request::Head, async { self.http.head(code).await.map(of_page) }).await
    }

    async fn attempt(
        &self,
        request: Request,
        send: impl Future<Output = Result<Outcome<Answer>, Error>>,
    ) -> Attempt {
        let start = self.clock.now();
        let outcome = send.await.unwrap_or_else(|error| of_failed_write(&error));
        Attempt { router: self.router, start, end: self.clock.now(), request, outcome }
    }
}

async fn send(http: &Client, call: &Call) -> Result<Outcome, Error> {
    let tag = |version: &Option<u64>| version.map(|v| ETag::from(format!("\"{v}\"")));
    Ok(match call {
        Call::Generate { .. } | Call::Claim { .. } => {
            let Created { link, etag, .. } = http.create_with(&new_link(call), None).await?;
            of_tagged(link, &etag)
        }
        Call::Edit { code, change, if_match } => {
            let edited = http.edit(code, &patch(change), tag(if_match).as_ref()).await?;
            of_tagged(edited.link, &edited.etag)
        }
        Call::Delete { code, if_match } => {
            http.delete(code, tag(if_match).as_ref()).await?;
            Outcome::Ok(Reply::Deleted)
        }
        Call::Undo { code, to, if_match } => {
            let undone = http.undo(code, *to, tag(if_match).as_ref()).await?;
            of_tagged(undone.link, &undone.etag)
        }
        Call::Get { code } => http.get(code).await.map(|got| of_tagged(got.link, &got.etag))?,
        Call::Visit { code } => of_visit(http.visit(code).await?),
    })
}

fn client(url: &str, key: &str) -> Client {
    let http = Client::builder(url).key(key).user_agent(USER_AGENT).build();
    let http = http.expect("the harness's URLs and keys are well formed");
    http.with_timeout(TIMEOUT).with_retry(Retry::NEVER)
}

fn new_link(call: &Call) -> NewLink {
    match call {
        Call::Generate { length, url } => {
            NewLink { length: Some((*length).into()), ..NewLink::new(url) }
        }
        Call::Claim { code, url } => NewLink { alias: Some(code.clone()), ..NewLink::new(url) },
        _ => unreachable!("{call} creates no link"),
    }
}

fn patch(change: &Change) -> LinkPatch {
    match change {
        Change::Url(url) => LinkPatch { url: Some(url.clone()), ..LinkPatch::default() },
        Change::Disabled(value) => LinkPatch { disabled: Some(*value), ..LinkPatch::default() },
    }
}

fn of_link(Link { code, url, disabled, .. }: Link, version: Option<u64>) -> Outcome {
    Outcome::Ok(Reply::Link { code, url, disabled, version })
}

fn of_tagged(link: Link, etag: &ETag) -> Outcome {
    match etag.as_str().trim_matches('"').parse() {
        Ok(version) => of_link(link, Some(version)),
        Err(_) => Outcome::Unknown(Failure {
            status: Some(200),
            detail: format!("the ETag {etag} is not a version"),
        }),
    }
}

fn of_visit(Visit { status, location, stale, .. }: Visit) -> Outcome {
    match (status, location) {
        (302, Some(url)) => Outcome::Ok(Reply::Redirect { url, stale }),
        (404, _) => Outcome::Ok(Reply::NotFound { stale }),
        (410, _) => Outcome::Ok(Reply::Gone { stale }),
        _ => Outcome::Failed(Failure { status: Some(status), detail: "page".to_owned() }),
    }
}

/// A 503 page does not say whether the visit was counted.
fn of_page(Visit { status, location, stale, .. }: Visit) -> Outcome<Answer> {
    let failure = Failure { status: Some(status), detail: "page".to_owned() };
    match status {
        429 => Outcome::Failed(failure),
        500.. => Outcome::Unknown(failure),
        _ => Outcome::Ok(Answer::Page { status, location, stale }),
    }
}

fn of_error(call: &Call, error: &Error) -> Outcome {
    match error.problem() {
        Some(problem) => of_problem(call, problem),
        None => unanswered(call, error.outcome_unknown(), failure(error)),
    }
}

pub(super) fn of_failed_write<R>(error: &Error) -> Outcome<R> {
    let outcome = if error.outcome_unknown() { Outcome::Unknown } else { Outcome::Failed };
    outcome(failure(error))
}

pub(super) fn failure(error: &Error) -> Failure {
    let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let detail = match (error.problem(), root) {
        (Some(problem), _) => problem.detail.clone(),
        (None, Some(root)) => format!("{error}: {root}"),
        (None, None) => error.to_string(),
    };
    Failure { status: error.status(), detail }
}

/// If a 503 says that nothing was changed, the call has failed, and the checkers verify that.
fn of_problem(call: &Call, problem: &Problem) -> Outcome {
    let names_a_link = !call.is_create();
    match problem.status {
        404 if names_a_link => Outcome::Ok(Reply::NotFound { stale: false }),
        409 if matches!(call, Call::Claim { .. } | Call::Undo { .. }) => Outcome::Ok(Reply::Taken),
        410 if names_a_link => Outcome::Ok(Reply::Gone { stale: false }),
        412 if names_a_link => Outcome::Ok(Reply::Outdated),
        status => {
            let failure = Failure { status: Some(status), detail: problem.detail.clone() };
            unanswered(call, problem.outcome_unknown(), failure)
        }
    }
}

fn unanswered(call: &Call, unknown: bool, failure: Failure) -> Outcome {
    if unknown && call.is_write() { Outcome::Unknown(failure) } else { Outcome::Failed(failure) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_has_failed_only_if_that_is_certain() {
        let delete = Call::Delete { code: "a".into(), if_match: None };
        let status = |status: u16, detail: &str| {
            let problem = serde_json::json!({"title": "", "status": status, "detail": detail});
            of_problem(&delete, &serde_json::from_value(problem).unwrap())
        };
        assert!(matches!(status(503, "no leader; nothing was changed"), Outcome::Failed(_)));
        assert!(matches!(status(503, "it may or may not take effect"), Outcome::Unknown(_)));
        assert!(matches!(status(409, "is taken"), Outcome::Failed(_)));
        assert_eq!(status(412, ""), Outcome::Ok(Reply::Outdated));

        let (unsent, lost) = (Error::NotSent("refused".into()), Error::NoAnswer("reset".into()));
        assert!(matches!(of_error(&delete, &unsent), Outcome::Failed(_)));
        assert!(matches!(of_error(&delete, &lost), Outcome::Unknown(_)));
        assert!(matches!(of_error(&Call::Get { code: "a".into() }, &lost), Outcome::Failed(_)));
    }
}

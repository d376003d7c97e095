//! Sends new destinations to the operator's URL scanner, and blocks the links that it flags.
//!
//! This is a transactional outbox. A write with a new destination also stores a scan record, in the
//! same log entry. The record is deleted only once the scanner has answered, so no crash or outage
//! loses a scan. A router reserves a record first, so routers seldom scan a link twice.

use std::{io, str::FromStr, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use http::HeaderMap;
use reqwest::Url;
use serde_json::{Value, json};
use terse_model::{Destination, Key, OwnerId, RequestId};
use terse_protocol::{AuxBody, AuxId, AuxKind, AuxRecord, Cursor, Item, Query, Record};
use tokio::time::sleep;

use crate::{
    clock,
    cluster::CurrentCluster,
    config::AddressPolicy,
    delivery::{Deliverer, DeliveryError, TIMEOUT},
    links::{Links, ServiceError},
    telemetry::JsonLog,
};

use super::audit::audit_scanner_block;
use terse_runtime::task;

/// How many links one router has with the scanner at once.
const CONCURRENCY: usize = 32;
const PAGE: usize = 512;

/// How long a router holds a record, and how long a record waits after a failed scan.
const RESERVED_FOR: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(5);

const IDLE_PAUSE: Duration = Duration::from_secs(1);

/// The URL of the operator's scanner. It may hold a password, so it is never shown.
#[derive(Clone)]
pub struct Scanner(Url);

impl FromStr for Scanner {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("give a URL that starts with http:// or https://")
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Delivery(DeliveryError),
    #[error("its verdict is neither \"allow\" nor \"block\"")]
    Verdict,
    #[error("the cluster did not answer: {0}")]
    Cluster(ServiceError),
}

impl<E: Into<ServiceError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Cluster(error.into())
    }
}

impl Scanner {
    /// Returns the task that scans new links. The task never ends.
    pub(crate) fn start(
        &self,
        cluster: Arc<CurrentCluster>,
        audit_log: Arc<JsonLog>,
    ) -> io::Result<impl Future<Output = ()> + use<>> {
        let http = Deliverer::new(&self.0, AddressPolicy::Any).map_err(io::Error::other)?;
        let url = self.0.clone();
        for outcome in ["allowed", "blocked", "failed"] {
            metrics::counter!("terse_scans_total", "outcome" => outcome).increment(0);
        }
        Ok(async move {
            let (audit_log, http, url) = (&*audit_log, &http, &url);
            let scan = |cluster| async move {
                let links = &Links::for_background(cluster);
                let work = ScanWorker { links, audit_log, http, url };
                tokio::join!(links.client.run(), work.run());
            };
            task::run("scanner", cluster.for_each(scan)).await;
        })
    }
}

/// A scan record, with the writer that this router last saw on it.
struct ScanLease<'a> {
    links: &'a Links,
    id: AuxId,
    key: &'a Key,
    written_by: RequestId,
}

impl ScanLease<'_> {
    /// Hides the record from all routers for `span`. Returns false if it has changed meanwhile.
    async fn postpone(&mut self, span: Duration) -> Result<bool, Failure> {
        let body = AuxBody::Scan { key: self.key.clone(), due: clock::wall() + span };
        let expected = std::mem::replace(&mut self.written_by, self.links.client.next_request());
        let aux = AuxRecord { written_by: self.written_by, until: None, body };
        let current = self.links.swap(self.id, Some(expected), Some(aux)).await?;
        Ok(current.is_some_and(|aux| aux.written_by == self.written_by))
    }
}

struct ScanWorker<'a> {
    links: &'a Links,
    audit_log: &'a JsonLog,
    http: &'a Deliverer,
    url: &'a Url,
}

impl ScanWorker<'_> {
    async fn run(&self) {
        let mut after = None;
        loop {
            let pause = match self.page(&mut after).await {
                Ok(0) if after.is_none() => IDLE_PAUSE,
                Ok(_) => Duration::ZERO,
                Err(failure) => {
                    tracing::warn!("scans are failing, and will be tried again: {failure}");
                    RETRY_AFTER
                }
            };
            task::idle(sleep(pause)).await;
        }
    }

    /// Scans one page. Returns how many links got a verdict, or fails if none could.
    async fn page(&self, after: &mut Option<Cursor>) -> Result<usize, Failure> {
        let (query, now) = (Query::AuxRecords(AuxKind::Scan), clock::wall());
        let items;
        (items, *after) = self.links.client.gather(&query, after.clone(), PAGE, false, 0).await?;
        let due = items.into_iter().filter_map(|item| match item {
            // A time too far ahead is from a wrong clock.
            Item::AuxRecord(id, AuxRecord { written_by, body: AuxBody::Scan { key, due }, .. })
                if due <= now || due > now + RESERVED_FOR * 2 =>
            {
                Some(self.scan(id, written_by, key))
            }
            _ => None,
        });
        let due: Vec<_> = due.collect();
        let outcomes: Vec<_> = stream::iter(due).buffer_unordered(CONCURRENCY).collect().await;
        let judged = outcomes.iter().filter(|outcome| matches!(outcome, Ok(true))).count();
        outcomes.into_iter().find_map(Result::err).filter(|_| judged == 0).map_or(Ok(judged), Err)
    }

    /// Scans one link. Returns false if another router took its record, or an edit replaced it.
    async fn scan(&self, id: AuxId, written_by: RequestId, key: Key) -> Result<bool, Failure> {
        let mut aux = ScanLease { links: self.links, id, key: &key, written_by };
        if !aux.postpone(RESERVED_FOR).await? {
            return Ok(false);
        }
        let record = self.links.client.read(&key, clock::now() + TIMEOUT).await?;
        let link = record.as_ref().and_then(|record| record.link());
        let (mut blocked, mut failure) = (false, None);
        for (url, place) in link.iter().flat_map(|link| link.destinations()).zip(0..) {
            if place > 0 && !aux.postpone(RESERVED_FOR).await? {
                return Ok(false);
            }
            // A failure on one destination must not keep the others from being scanned.
            match self.is_flagged(&key, record.as_ref().map(Record::owner), url).await {
                Ok(true) => blocked |= self.block(&key, url).await?,
                Ok(false) => {}
                Err(error) => failure = Some(error),
            }
        }
        let outcome = match failure {
            _ if blocked => "blocked",
            Some(_) => "failed",
            None => "allowed",
        };
        metrics::counter!("terse_scans_total", "outcome" => outcome).increment(1);
        // To ask again about a blocked link could only undo an admin's review of it.
        match failure.filter(|_| !blocked) {
            Some(failure) => aux.postpone(RETRY_AFTER).await.and(Err(failure)),
            None => Ok(self.links.swap(id, Some(aux.written_by), None).await.map(|_| true)?),
        }
    }

    async fn block(&self, key: &Key, url: &Destination) -> Result<bool, Failure> {
        let blocked = self.links.block(key, url).await?;
        if blocked {
            tracing::warn!(code = %key.code, domain = %key.domain, "the scanner blocked a link");
            audit_scanner_block(self.audit_log, key, &self.links.cluster().registry.load());
        }
        Ok(blocked)
    }

    async fn is_flagged(
        &self,
        key: &Key,
        owner: Option<OwnerId>,
        url: &Destination,
    ) -> Result<bool, Failure> {
        let registry = self.links.cluster().registry.load_full();
        let owner = owner.and_then(|owner| registry.owner(owner)).map(|owner| &owner.name);
        let domain = registry.domain(key.domain).and_then(|domain| domain.host.as_ref());
        let question = &json!({"url": url, "code": key.code, "domain": domain, "owner": owner});
        let ask = async {
            self.http
                .post(self.url, HeaderMap::new(), question.to_string().into())
                .await?
                .body()
                .await
        };
        let body = ask.await.map_err(Failure::Delivery)?;
        // A scanner that only listens need not give a verdict.
        match &serde_json::from_slice::<Value>(&body).unwrap_or_default()["verdict"] {
            Value::Null => Ok(false),
            verdict if verdict == "allow" || verdict == "block" => Ok(verdict == "block"),
            _ => Err(Failure::Verdict),
        }
    }
}

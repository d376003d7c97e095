//! The changes that the backups must capture.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::http::{Connection, Endpoint};
use crate::workload::{Link, Links};

const CONNECTIONS: usize = 64;

/// These make 1,000 creates a second.
const CREATE_EVERY: Duration = Duration::from_millis(50);
const CREATES_AT_ONCE: usize = 50;

/// Gives each link a new destination.
pub async fn edit(api: &Endpoint, links: &mut [Link]) -> Result<()> {
    let edits = links.chunks_mut(links.len().div_ceil(CONNECTIONS)).map(async |links| {
        let mut connection = Connection::open(api).await?;
        for Link { code, url } in links {
            url.push_str("-edited");
            let (path, patch) = (format!("links/{code}"), json!({"url": url}));
            connection.call_with("PATCH", &path, &patch).await?.expect_status(200)?;
        }
        anyhow::Ok(())
    });
    try_join_all(edits).await.map(drop)
}

pub async fn delete_tag(api: &Endpoint, tag: &str) -> Result<()> {
    let mut connection = Connection::open(api).await?;
    let mut bulk = json!({"action": "delete", "tag": tag});
    loop {
        let step: Value = connection.call_with("POST", "bulk", &bulk).await?.expect_json(200)?;
        if step["next"].is_null() {
            return Ok(());
        }
        bulk["cursor"] = step["next"].clone();
    }
}

/// Creates links until `work` is done, and adds each to `created` with the time of its answer.
pub async fn create_during<T>(
    work: impl Future<Output = Result<T>>,
    api: &Endpoint,
    created: &mut Vec<(Link, Instant)>,
) -> Result<T> {
    let create = async {
        let mut ticks = tokio::time::interval(CREATE_EVERY);
        loop {
            ticks.tick().await;
            let numbers = created.len()..created.len() + CREATES_AT_ONCE;
            let urls = Vec::from_iter(numbers.map(|n| format!("https://example.com/new/{n}")));
            let links = Links::create(api, &urls, &[], None).await?;
            created.extend(links.all().iter().map(|link| (link.clone(), Instant::now())));
        }
    };
    tokio::select! {
        done = work => done,
        failed = create => failed,
    }
}

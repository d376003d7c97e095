//! Takes a batch to its range's leader, and follows it through splits.

use std::time::Duration;

use terse_model::{Interval, clicks::Batch, message::Request};
use tokio::time::sleep;

use super::outbox::Flight;
use crate::{clock, cluster::Nodes};

/// For one search for the leader.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

/// It never gives up, since the next batch must not overtake this one. Returns its interval.
pub(super) async fn deliver(nodes: &Nodes, mut flight: Flight) -> Interval {
    let cluster = &nodes.cluster;
    while let Some(first) = flight.chunks.first().map(|chunk| chunk.within.first) {
        let (range, chunks) = (cluster.ranges.get(first), flight.chunks.clone());
        let batch = Batch { router: cluster.router, number: flight.number, chunks };
        let request = Request::Clicks { range: range.id, batch };
        if let Ok(held) = nodes.ask_leader(&range, &request, clock::now() + PATIENCE).await {
            if flight.confirm(held.answer) {
                continue;
            }
            cluster.note_split(&range, first);
        }
        sleep(PAUSE).await;
    }
    flight.interval
}

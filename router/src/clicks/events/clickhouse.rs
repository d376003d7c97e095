//! Inserts events into ClickHouse, one batch at a time.
//!
//! A batch is sent again byte for byte, so a server that remembers blocks drops the copy, and for
//! any other the events' IDs make the rows the same.
//!
//! A failure is the server's, and waited out, if it says that it is overloaded or if an insert of
//! no rows fails too. Otherwise it may be the batch's. Such a batch is halved to find the events at
//! fault, which are dropped only if the server itself refuses them.

mod server;

use std::time::Duration;

use bytes::Bytes;
use server::{Blame, Failure, Server};
pub use server::{ClickHouse, ClickHouseError};
use tokio::time::Instant;

use super::queue::{Backlog, Lines};

/// Some 20,000 events, which a slow link still carries in time.
const BATCH_BYTES: usize = 8 << 20;

/// Each insert makes a part that the server must merge, and it asks for about one a second.
const GATHER: Duration = Duration::from_secs(1);
const GATHER_STEP: Duration = Duration::from_millis(50);

/// How often a batch may fail while the server takes empty inserts: for about ten seconds.
const STRIKES: u32 = 6;

/// Enough to single out four events of a full batch. It bounds the requests if all are at fault.
const MAX_HALVINGS: u32 = 64;

pub(super) async fn run(server: Server, mut backlog: Backlog) {
    while let Some(first) = backlog.next().await {
        let (mut bytes, mut count) = (first.bytes.to_vec(), first.count);
        while bytes.len() < BATCH_BYTES
            && let Some(more) = backlog.next_if_any()
        {
            bytes.extend_from_slice(&more.bytes);
            count += more.count;
        }
        let (next_at, was_full) = (Instant::now() + GATHER, bytes.len() >= BATCH_BYTES);
        deliver(&server, &mut backlog, Lines { bytes: bytes.into(), count }).await;
        while !was_full && !backlog.is_urgent() && Instant::now() < next_at {
            tokio::time::sleep(GATHER_STEP).await;
        }
    }
}

async fn deliver(server: &Server, backlog: &mut Backlog, batch: Lines) {
    let (mut pieces, mut strikes, mut halvings) = (vec![batch], 0, 0);
    while let Some(mut piece) = pieces.pop() {
        match insist(server, backlog, &piece, &mut strikes).await {
            Ok(()) => backlog.written(&piece),
            Err(_) if piece.count > 1 && halvings < MAX_HALVINGS => {
                halvings += 1;
                let first = piece.take_within(piece.first_length().max(piece.bytes.len() / 2));
                pieces.extend([piece, first]);
            }
            Err(failure @ Failure::Answer(..)) => backlog.refused(&piece, failure),
            Err(failure @ Failure::Call(_)) => {
                pieces.push(piece);
                backlog.failed(failure).await;
            }
        }
    }
}

/// Tries until the lines are taken, or seem to be at fault.
async fn insist(
    server: &Server,
    backlog: &mut Backlog,
    lines: &Lines,
    strikes: &mut u32,
) -> Result<(), Failure> {
    loop {
        let Err(failure) = server.insert(lines.bytes.clone()).await else { return Ok(()) };
        let is_well = match failure.blame() {
            Blame::Rows => return Err(failure),
            Blame::Load => false,
            Blame::Unknown => server.insert(Bytes::from_static(b"\n")).await.is_ok(),
        };
        *strikes = if is_well { *strikes + 1 } else { 0 };
        if *strikes > STRIKES {
            return Err(failure);
        }
        backlog.failed(failure).await;
    }
}

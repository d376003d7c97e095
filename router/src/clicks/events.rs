//! Raw click events: one line of JSON per click, for ClickHouse or for files.
//!
//! A clicks thread encodes each line once, and passes the same bytes to a bounded queue for each
//! sink. A sink has its own thread, which retries until the lines are accepted. A full queue drops
//! and counts lines, so no sink blocks anything else. A killed router loses its queued events.

mod clickhouse;
mod directory;
mod files;
mod line;
mod queue;

use std::{io, net::IpAddr, sync::Arc};

use bytes::Bytes;
pub use clickhouse::{ClickHouse, ClickHouseError};
pub use files::EventFiles;
use futures_util::future::join_all;
pub use line::EventAddress;
pub(super) use line::write as write_line;
use queue::{Lines, Queue};
use terse_model::{Country, Tag, WallTime};

use super::user_agent::Kind;

/// Lines are queued once they reach this size, which is small beside the smallest queue.
const FLUSH_BYTES: usize = 64 << 10;

/// The destinations of raw click events. By default there are none.
#[derive(Clone, Default)]
pub struct EventSinks {
    pub clickhouse: Option<ClickHouse>,
    pub files: Option<EventFiles>,
    pub address: EventAddress,
    /// The most bytes that may be queued for each sink.
    pub queue_size: u64,
}

impl EventSinks {
    pub fn is_empty(&self) -> bool {
        self.clickhouse.is_none() && self.files.is_none()
    }
}

/// One click, with everything that its raw event reports.
pub(crate) struct Event<'a> {
    pub at: WallTime,
    /// The host, or nothing for the default domain.
    pub domain: &'a str,
    pub code: &'a str,
    pub owner: &'a str,
    pub tags: &'a [Tag],
    pub referrer: &'a [u8],
    pub agent: &'a [u8],
    pub kind: Kind,
    pub country: Option<Country>,
    pub address: IpAddr,
}

/// A clicks thread's writer of raw events, which feeds every sink's queue. Clones share the queues.
#[derive(Clone)]
pub(crate) struct Events {
    address: EventAddress,
    lines: Vec<u8>,
    count: u64,
    queues: Arc<Vec<Queue>>,
}

impl Events {
    /// Returns `None` without a sink.
    pub fn open(sinks: EventSinks) -> io::Result<Option<Self>> {
        let (address, mut queues) = (sinks.address, Vec::new());
        if let Some(clickhouse) = sinks.clickhouse {
            let server = clickhouse.connect()?;
            let work = |backlog| clickhouse::run(server, backlog);
            queues.push(Queue::start("clickhouse", sinks.queue_size, work)?);
        }
        if let Some(files) = sinks.files {
            let writer = files.open()?;
            queues.push(Queue::start("files", sinks.queue_size, |backlog| writer.run(backlog))?);
        }
        let queues = Arc::new(queues);
        Ok((!queues.is_empty()).then_some(Self { address, lines: Vec::new(), count: 0, queues }))
    }

    pub fn record(&mut self, event: &Event<'_>) {
        line::write(event, rand::random(), self.address, &mut self.lines);
        self.count += 1;
        if self.lines.len() >= FLUSH_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.count > 0 {
            // A copy has no spare capacity, so a queue takes the memory that it accounts for.
            let lines = Lines { bytes: Bytes::copy_from_slice(&self.lines), count: self.count };
            self.queues.iter().for_each(|queue| queue.offer(lines.clone()));
            self.lines.clear();
            self.count = 0;
        }
    }

    /// Gives the sinks a few seconds to write what is queued, if this is the last writer.
    pub async fn close(mut self) {
        self.flush();
        join_all(Arc::into_inner(self.queues).into_iter().flatten().map(Queue::close)).await;
    }
}

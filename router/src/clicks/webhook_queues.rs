//! The clicks that wait in this router for webhooks.
//!
//! As with other raw events, a full queue drops clicks and counts them, and a killed router loses
//! its queues. A click is encoded once, without the visitor's address, however many webhooks get it.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use terse_model::{EventKind, OwnerId, Registry, WebhookId};
use tokio::{sync::Notify, time::sleep};

use super::events::{Event, EventAddress, write_line};

/// The memory of all queues together. Those that hold clicks have equal shares, within these bounds.
const TOTAL_BYTES: usize = 64 << 20;
const MIN_QUEUE_BYTES: usize = 2 * CHUNK_BYTES;
const MAX_QUEUE_BYTES: usize = 16 << 20;

/// Clicks are queued in chunks of about this size, and sent in batches of up to `BATCH_BYTES`. That
/// is below what common web servers accept by default.
const CHUNK_BYTES: usize = 32 << 10;
const BATCH_BYTES: usize = 512 << 10;

/// A batch of less than a chunk waits this long for more clicks.
const LINGER: Duration = Duration::from_secs(1);

/// A click that has waited this long is dropped. It bounds how long an erased link's clicks stay.
const MAX_AGE: Duration = Duration::from_secs(3600);

/// Lines of JSON, each with one click.
#[derive(Clone)]
struct Chunk {
    lines: Bytes,
    clicks: u64,
    queued_at: Instant,
}

fn count(outcome: &'static str, clicks: u64) {
    metrics::counter!("terse_webhook_clicks_total", "outcome" => outcome).increment(clicks);
}

/// The clicks of one webhook.
#[derive(Default)]
pub(crate) struct ClickQueue {
    /// The chunks, and the sum of their sizes.
    chunks: Mutex<(VecDeque<Chunk>, usize)>,
    filled: Notify,
    /// Each batch that has left the queue holds a clone, until it is sent or dropped.
    in_flight: Arc<()>,
}

impl ClickQueue {
    fn offer(&self, chunk: Chunk, max_bytes: usize) {
        let (chunks, bytes) = &mut *self.chunks.lock();
        if *bytes + chunk.lines.len() > max_bytes {
            return count("dropped", chunk.clicks);
        }
        *bytes += chunk.lines.len();
        chunks.push_back(chunk);
        self.filled.notify_one();
    }

    /// Drops the newest clicks that exceed the queue's share, which shrinks as others fill.
    fn shrink(&self, max_bytes: usize) {
        let (chunks, bytes) = &mut *self.chunks.lock();
        while let Some(chunk) = chunks.pop_back_if(|_| *bytes > max_bytes) {
            *bytes -= chunk.lines.len();
            count("dropped", chunk.clicks);
        }
    }

    pub async fn next_batch(&self) -> ClickBatch {
        loop {
            let bytes = self.chunks.lock().1;
            if bytes == 0 {
                self.filled.notified().await;
                continue;
            }
            if bytes < CHUNK_BYTES {
                sleep(LINGER).await;
            }
            let (chunks, bytes) = &mut *self.chunks.lock();
            let mut batch = ClickBatch { chunks: Vec::new(), _in_flight: self.in_flight.clone() };
            let mut room = BATCH_BYTES;
            while let Some(chunk) = chunks.pop_front_if(|chunk| chunk.lines.len() <= room) {
                *bytes -= chunk.lines.len();
                if chunk.queued_at.elapsed() >= MAX_AGE {
                    count("dropped", chunk.clicks);
                } else {
                    room -= chunk.lines.len();
                    batch.chunks.push(chunk);
                }
            }
            if !batch.chunks.is_empty() {
                return batch;
            }
        }
    }
}

/// Clicks that have left their queue. They count as dropped unless they are sent.
pub(crate) struct ClickBatch {
    chunks: Vec<Chunk>,
    _in_flight: Arc<()>,
}

impl ClickBatch {
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().flat_map(|it| it.lines.trim_ascii_end().split(|byte| *byte == b'\n'))
    }

    pub fn is_too_old(&self) -> bool {
        self.chunks.first().is_some_and(|first| first.queued_at.elapsed() >= MAX_AGE)
    }

    pub fn count_as_sent(mut self) {
        count("sent", self.chunks.drain(..).map(|chunk| chunk.clicks).sum());
    }
}

impl Drop for ClickBatch {
    fn drop(&mut self) {
        count("dropped", self.chunks.iter().map(|chunk| chunk.clicks).sum());
    }
}

/// The queues of all webhooks, which the clicks threads fill.
pub(crate) struct ClickQueues(Mutex<HashMap<WebhookId, Arc<ClickQueue>>>);

impl ClickQueues {
    /// Makes the set, and publishes its counters at zero.
    pub fn with_metrics() -> Self {
        ["sent", "dropped"].into_iter().for_each(|outcome| count(outcome, 0));
        Self(Mutex::default())
    }

    pub fn open(&self, webhook: WebhookId) -> Arc<ClickQueue> {
        self.0.lock().entry(webhook).or_default().clone()
    }

    /// Whether every click has been sent or dropped.
    pub fn is_empty(&self) -> bool {
        self.0
            .lock()
            .values()
            .all(|queue| queue.chunks.lock().1 == 0 && Arc::strong_count(&queue.in_flight) == 1)
    }

    /// Returns a writer for the webhooks of `registry` that want clicks, if there are any.
    pub(super) fn writer(&self, registry: &Registry) -> Option<ClickWriter> {
        let mut queues = self.0.lock();
        // A queue that has a sender may be newer than `registry`.
        queues.retain(|id, queue| registry.webhook(*id).is_some() || Arc::strong_count(queue) > 1);
        let mut groups = HashMap::<_, Group>::new();
        for webhook in registry
            .webhooks()
            .filter(|it| it.wants(EventKind::Clicked) && registry.is_receiving(it.id))
        {
            let queue = queues.entry(webhook.id).or_default().clone();
            groups.entry(webhook.owner).or_default().queues.push(queue);
        }
        let in_use = queues.values().filter(|queue| queue.chunks.lock().1 > 0).count();
        let max_bytes = (TOTAL_BYTES / (in_use + 1)).clamp(MIN_QUEUE_BYTES, MAX_QUEUE_BYTES);
        queues.values().for_each(|queue| queue.shrink(max_bytes));
        (!groups.is_empty()).then(|| ClickWriter { groups, max_bytes, line: Vec::new() })
    }
}

/// The webhooks of one owner, or those for all owners, with their next chunk.
#[derive(Default)]
struct Group {
    queues: Vec<Arc<ClickQueue>>,
    lines: Vec<u8>,
    clicks: u64,
}

impl Group {
    fn flush(&mut self, max_bytes: usize) {
        if self.clicks > 0 {
            let (lines, clicks) = (Bytes::copy_from_slice(&self.lines), self.clicks);
            let chunk = Chunk { lines, clicks, queued_at: Instant::now() };
            self.queues.iter().for_each(|queue| queue.offer(chunk.clone(), max_bytes));
            self.lines.clear();
            self.clicks = 0;
        }
    }
}

/// A clicks thread's writer to the queues.
pub(super) struct ClickWriter {
    groups: HashMap<Option<OwnerId>, Group>,
    max_bytes: usize,
    line: Vec<u8>,
}

impl ClickWriter {
    pub fn record<'a>(&mut self, owner: OwnerId, event: impl Fn() -> Event<'a>) {
        self.line.clear();
        for audience in [Some(owner), None] {
            let Some(group) = self.groups.get_mut(&audience) else { continue };
            if self.line.is_empty() {
                write_line(&event(), rand::random(), EventAddress::None, &mut self.line);
            }
            group.lines.extend_from_slice(&self.line);
            group.clicks += 1;
            if group.lines.len() >= CHUNK_BYTES {
                group.flush(self.max_bytes);
            }
        }
    }

    pub fn flush(&mut self) {
        self.groups.values_mut().for_each(|group| group.flush(self.max_bytes));
    }
}

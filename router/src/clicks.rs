//! The click pipeline, which counts every click without slowing redirects down.
//!
//! A replicated write per click would cost far more than the redirect. So the router aggregates
//! clicks in memory and sends the sums, as StatsD or a MapReduce combiner does:
//!
//! 1. A visit appends its unparsed click to its worker's [`buffer`], and does nothing more.
//! 2. A clicks thread, of which there is one for every few workers, swaps each buffer for an empty
//!    one. It parses the clicks, and has [`aggregate`] sort them into segments, with a row for each
//!    link, owner and tag. It can also emit raw [`events`].
//! 3. Segments wait in the thread's [`outbox`]. A timer *seals* one slice of the ring at a time, to
//!    spread load: the slice's segments are merged, and can be sent.
//! 4. [`send`] delivers the sealed segments to their ranges in numbered batches, and retries until
//!    they are confirmed. A range ignores a batch unless its number is higher than this thread's
//!    last, so no click counts twice. Kafka's idempotent producer uses sequence numbers in the same
//!    way. The range stores the batch in its inbox (`node/src/clicks/inbox.rs`).
//!
//! Every stage is bounded in memory, and counts what it drops. Nothing is written to disk, so a
//! killed router loses what it has not sent. [`terse_protocol::clicks`] defines the formats.

mod aggregate;
mod buffer;
mod events;
mod outbox;
mod referrer;
mod send;
mod user_agent;
mod webhook_queues;

use std::{sync::Arc, time::Duration};

use aggregate::{Aggregator, VisitorKey};
pub(crate) use buffer::ClickBuffers;
use buffer::{Buffer, ThreadBuffers};
pub use events::*;
use futures_util::future::OptionFuture;
use outbox::SLICES;
use send::BatchSender;
use terse_runtime::Pacer;
use terse_runtime::task;
use tokio::{
    task::yield_now,
    time::{interval, timeout},
};
pub(crate) use webhook_queues::{ClickBatch, ClickQueues};

use crate::{cluster::CurrentCluster, request::Countries};

/// How long a stopping router tries to deliver its last clicks: enough for several elections.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// A pass over the ring ends this many ticks before the flush interval, so batches arrive in time.
const SPARE_TICKS: u32 = 2;

/// The settings of click counting.
pub struct Counting {
    /// The time within which a click is sent and, in a healthy cluster, stored.
    pub flush_every: Duration,
    pub events: EventSinks,
}

/// The work of a clicks thread: it empties some buffers, aggregates the clicks and sends them.
pub(crate) struct ClickPipeline {
    pub buffers: Arc<ClickBuffers>,
    /// Which of the clicks threads this is.
    pub thread: usize,
    pub countries: Arc<Countries>,
    pub flush_every: Duration,
    pub events: Option<Events>,
    pub webhooks: Arc<ClickQueues>,
}

impl ClickPipeline {
    /// Counts clicks until `workers_ended`, and then delivers what is left.
    pub async fn run(mut self, current: &CurrentCluster, workers_ended: impl Future<Output = ()>) {
        tokio::pin!(workers_ended);
        let buffers = self.buffers.clone();
        let cluster = tokio::select! {
            biased;
            cluster = current.after(None) => cluster,
            () = &mut workers_ended => return,
        };
        let sender =
            BatchSender::new(cluster, ThreadBuffers { all: &buffers, thread: self.thread });
        let count = async {
            self.run_aggregation(&sender, workers_ended).await;
            let closed = OptionFuture::from(self.events.take().map(Events::close));
            if tokio::join!(timeout(STOP_TIMEOUT, sender.emptied()), closed).0.is_err() {
                let lost = sender.outbox.lock().clicks();
                tracing::warn!("stopping with {lost} clicks that no node has confirmed");
            }
        };
        tokio::select! {
            () = task::run("click_sender", sender.run(current)) => {}
            () = task::run("click_aggregation", count) => {}
        }
    }

    async fn run_aggregation(
        &mut self,
        sender: &BatchSender<'_>,
        workers_ended: impl Future<Output = ()>,
    ) {
        tokio::pin!(workers_ended);
        let buffers = ThreadBuffers { all: &self.buffers, thread: self.thread };
        let visitor_key = VisitorKey::new(&sender.nodes().cluster.cipher_key);
        let mut aggregator = Aggregator::new(&self.countries, visitor_key);
        // Missed ticks are made up for, so that a late one does not delay all that follow.
        let mut slices = interval(self.flush_every / (SLICES as u32 + SPARE_TICKS));
        let mut spare = Buffer::default();
        loop {
            let (is_due, is_last) = tokio::select! {
                biased;
                () = &mut workers_ended => (true, true),
                _ = task::idle(slices.tick()) => (true, false),
                () = buffers.swap_wanted() => (false, false),
            };
            // A buffer that fills early, or a stop, leaves no time to spare.
            let spare_time = if is_due && !is_last { slices.period() / 2 } else { Duration::ZERO };
            aggregator.pacer = Pacer::new(spare_time);
            for worker in buffers.workers() {
                if buffers.swap_if(worker, &mut spare, |it| is_due || it.should_swap_early()) {
                    let kinds = aggregator.aggregate(&spare, &mut sender.outbox.lock());
                    let registry = sender.nodes().cluster.registry.load_full();
                    if let Some(events) = &mut self.events {
                        for click in &spare.clicks {
                            events.record(&aggregator.event(&spare, &kinds, &registry, click));
                        }
                        events.flush();
                    }
                    if !spare.clicks.is_empty()
                        && let Some(mut writer) = self.webhooks.writer(&registry)
                    {
                        for click in &spare.clicks {
                            let event = || aggregator.event(&spare, &kinds, &registry, click);
                            writer.record(click.owner, event);
                        }
                        writer.flush();
                    }
                    spare.clear();
                    // Batches and their replies need this thread too, however many clicks come.
                    yield_now().await;
                }
            }
            if is_last {
                return sender.seal(SLICES, Pacer::default());
            }
            if is_due {
                sender.seal(1, aggregator.pacer);
            }
            while sender.outbox.lock().should_seal_early() {
                sender.seal(1, Pacer::default());
            }
        }
    }
}

#[cfg(test)]
mod tests;

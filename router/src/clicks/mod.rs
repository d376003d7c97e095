//! Counting clicks. [`terse_model::clicks`] has the formats.
//!
//! A visit appends its click to its worker's [`buffer`], and that is all that it pays. A thread of
//! its own takes the buffers away, reads what the clicks say and [`fold`]s them into entries, which
//! wait in the [`outbox`]. Every few seconds it [`send`]s them to their ranges.
//!
//! Left out: anything on disk. A router that is killed loses what it has not sent.

mod agents;
mod buffer;
mod events;
mod fold;
mod outbox;
mod read;
mod referrer;
mod send;
mod warm;

use std::{io, sync::Arc, time::Duration};

use buffer::{Buffer, Loss};
pub(crate) use buffer::{Buffers, Credit};
pub use events::*;
use fold::Folder;
pub(crate) use fold::VisitorKey;
use futures_util::{StreamExt, stream::FuturesUnordered};
use outbox::Outbox;
use tokio::time::{MissedTickBehavior, interval, timeout};
pub(crate) use warm::warm_cache;

use crate::{cluster::Nodes, router::Shared};

/// How long a router that stops tries to hand in its last clicks: several elections' time.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub struct Counting {
    /// How often clicks are sent to the nodes.
    pub flush_every: Duration,
    pub events: EventSinks,
}

/// The work of the clicks thread.
pub(crate) struct Counter {
    shared: Arc<Shared>,
    flush_every: Duration,
    events: Option<Events>,
    /// An empty buffer, to give a worker in exchange for its own.
    spare: Buffer,
    outbox: Outbox,
}

impl Counter {
    pub fn new(shared: Arc<Shared>, counting: Counting) -> io::Result<Self> {
        let (flush_every, events) = (counting.flush_every, Events::open(counting.events)?);
        Ok(Self {
            shared,
            flush_every,
            events,
            spare: Buffer::default(),
            outbox: Outbox::default(),
        })
    }

    /// Counts until `workers_ended`, and then hands in what is left.
    pub async fn run(mut self, workers_ended: impl Future<Output = ()>) {
        tokio::pin!(workers_ended);
        let cluster = tokio::select! {
            biased;
            cluster = self.shared.cluster.wait() => cluster.clone(),
            () = &mut workers_ended => return,
        };
        let nodes = Nodes::new(cluster, |_, _, _| ());
        tokio::select! {
            () = nodes.keep_dialled() => {}
            () = self.count(&nodes, workers_ended) => {}
        }
    }

    async fn count(&mut self, nodes: &Nodes, workers_ended: impl Future<Output = ()>) {
        tokio::pin!(workers_ended);
        let (shared, cluster) = (self.shared.clone(), &*nodes.cluster);
        let mut folder = Folder::new(&shared.countries, cluster.visitor_key);
        let mut flights = FuturesUnordered::new();
        let mut flushes = interval(self.flush_every);
        flushes.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let starts = || cluster.ranges.all().iter().map(|range| range.first).collect::<Vec<_>>();
        let deliver = |flight| send::deliver(nodes, flight);
        let mut is_last = false;
        while !is_last {
            let mut is_due = false;
            tokio::select! {
                biased;
                () = &mut workers_ended => (is_due, is_last) = (true, true),
                Some(landed) = flights.next() => self.outbox.land(landed),
                _ = flushes.tick() => is_due = true,
                () = shared.clicks.filling.notified() => self.collect(&mut folder, Buffer::is_filling),
            }
            if is_due {
                self.collect(&mut folder, |_| true);
            }
            if is_due || self.outbox.is_heavy() {
                let (of_links, of_groups) = self.outbox.seal();
                shared.clicks.lose(Loss::Backlog, of_links);
                shared.clicks.lose(Loss::BacklogOfGroups, of_groups);
            }
            flights.extend(self.outbox.depart(&starts()).into_iter().map(deliver));
            shared.clicks.set_unsent(self.outbox.clicks());
        }

        let (events, outbox) = (self.events.take(), &mut self.outbox);
        let finish = async {
            while let Some(landed) = flights.next().await {
                outbox.land(landed);
                flights.extend(outbox.depart(&starts()).into_iter().map(deliver));
            }
        };
        let close = futures_util::future::OptionFuture::from(events.map(Events::close));
        if tokio::join!(timeout(STOP_PATIENCE, finish), close).0.is_err() {
            let lost = self.outbox.clicks();
            tracing::warn!("stopping with {lost} clicks that no node has confirmed");
        }
    }

    fn collect(&mut self, folder: &mut Folder<'_>, wanted: fn(&Buffer) -> bool) {
        for worker in 0..self.shared.clicks.count() {
            if self.shared.clicks.exchange(worker, &mut self.spare, wanted) {
                folder.fold(&self.spare, &mut self.outbox);
                if let Some((events, cluster)) = self.events.as_mut().zip(self.shared.cluster.get())
                {
                    folder.tell(&self.spare, &cluster.registry.load_full(), events);
                }
                self.spare.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests;

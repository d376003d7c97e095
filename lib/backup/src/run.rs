//! The concurrency, rate limit and progress reports of one backup, check or restore.

use std::num::{NonZeroU64, NonZeroUsize};

use futures_util::{StreamExt, TryStreamExt, stream};
use terse_model::{Interval, Position};
use terse_runtime::ByteThrottle;

use crate::Error;

/// A stage is one pass over the parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Copying,
    Checking,
    Loading,
}

/// An event reports the progress of a run to its listener.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Began(Stage),
    /// A further fraction of the ring has completed the stage.
    Advanced {
        share: f64,
        links: u64,
    },
    /// An earlier run left this many parts, which need not be done again.
    Resumed {
        done: usize,
        parts: usize,
    },
    /// A full backup is taken where an increment was asked for, for this reason.
    TakingFull(String),
    /// A continuous backup has caught up.
    Following,
    /// The run continues, but the user must be told this.
    Warning(String),
}

/// A run holds the settings and the listener of one backup, check or restore.
pub struct Run<'a> {
    pub(crate) parallel: NonZeroUsize,
    pub(crate) has_rate: bool,
    pub(crate) throttle: ByteThrottle,
    listener: &'a dyn Fn(Event),
}

impl<'a> Run<'a> {
    /// `rate` limits the bytes of items per second that are read from or written to the cluster.
    pub fn new(
        parallel: NonZeroUsize,
        rate: Option<NonZeroU64>,
        listener: &'a dyn Fn(Event),
    ) -> Run<'a> {
        Run { parallel, has_rate: rate.is_some(), throttle: ByteThrottle::new(rate), listener }
    }

    pub(crate) fn emit(&self, event: Event) {
        (self.listener)(event);
    }

    pub(crate) fn warn(&self, text: String) {
        self.emit(Event::Warning(text));
    }

    pub(crate) fn progress(&self, interval: Interval) -> Progress<'_> {
        Progress { run: Some(self), next: interval.first.0.into() }
    }

    /// Applies `work` to several items at a time, keeps their order, and stops at the first error.
    pub(crate) async fn each<T, R>(
        &self,
        list: impl IntoIterator<Item = T>,
        work: impl AsyncFn(usize, T) -> Result<R, Error>,
    ) -> Result<Vec<R>, Error> {
        let mut list: Vec<_> = list.into_iter().enumerate().collect();
        // Neighbouring parts are in one range, so this order spreads the work over nodes.
        list.sort_by_key(|(index, _)| index.reverse_bits());
        let work = async |(index, item)| work(index, item).await.map(|result| (index, result));
        let results = stream::iter(list).map(&work);
        let mut results: Vec<_> =
            results.buffer_unordered(self.parallel.get()).try_collect().await?;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

/// `Progress` reports how much of one interval is done. Positions are hashes, so the fraction of
/// the interval is also the fraction of the work.
pub(crate) struct Progress<'a> {
    run: Option<&'a Run<'a>>,
    next: u128,
}

impl Progress<'_> {
    pub(crate) const SILENT: Progress<'static> = Progress { run: None, next: 0 };

    pub(crate) fn reach(&mut self, last: Position, links: u64) {
        let next = u128::from(last.0) + 1;
        let share = (next - self.next) as f64 / (1u128 << 64) as f64;
        self.next = next;
        if let Some(run) = self.run {
            run.emit(Event::Advanced { share, links });
        }
    }
}

//! The schedule of a fixed rate: request n is due n / rate seconds after the start.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

const NANOS_A_SECOND: u128 = 1_000_000_000;

pub struct Pace {
    rate: u128,
    start: Instant,
    end: Instant,
    /// One permit for each request that is due and that no connection has been free to send.
    backlog: Semaphore,
    sent: AtomicU64,
}

impl Pace {
    pub fn start(rate: NonZeroU32, start: Instant, end: Instant, core: Option<usize>) -> Arc<Self> {
        let (backlog, sent) = (Semaphore::new(0), AtomicU64::new(0));
        let pace = Arc::new(Self { rate: rate.get().into(), start, end, backlog, sent });
        // Tokio's timers tick in milliseconds, many times a redirect's latency. A thread's sleep
        // overshoots by about 50 µs.
        let clock = Arc::clone(&pace);
        std::thread::spawn(move || {
            super::workers::pin(core);
            clock.release();
        });
        pace
    }

    /// Waits for a request to be due, and says since when. `None` once the run is over.
    pub async fn next(&self) -> Option<Instant> {
        self.backlog.acquire().await.ok()?.forget();
        Some(self.due_at(self.sent.fetch_add(1, Ordering::Relaxed)))
    }

    /// Requests that were due before the end and never sent.
    pub fn unsent(&self) -> u64 {
        self.due_before(self.end) - self.sent.load(Ordering::Relaxed)
    }

    fn release(&self) {
        let mut released = 0;
        loop {
            let now = Instant::now();
            if now >= self.end {
                return self.backlog.close();
            }
            let due = self.due_before(now);
            self.backlog.add_permits((due - released) as usize);
            released = due;
            std::thread::sleep(self.due_at(released).min(self.end) - now);
        }
    }

    fn due_at(&self, request: u64) -> Instant {
        self.start + Duration::from_nanos((u128::from(request) * NANOS_A_SECOND / self.rate) as u64)
    }

    fn due_before(&self, time: Instant) -> u64 {
        ((time - self.start).as_nanos() * self.rate).div_ceil(NANOS_A_SECOND) as u64
    }
}

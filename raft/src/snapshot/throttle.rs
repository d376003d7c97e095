//! Keeps all the snapshots that a node sends within one rate, so that they leave disk and network
//! to visits.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) struct Throttle {
    bytes_a_second: f64,
    /// When all that has been charged so far is paid for.
    paid_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new(bytes_a_second: u64) -> Self {
        Self { bytes_a_second: bytes_a_second.max(1) as f64, paid_at: Mutex::new(Instant::now()) }
    }

    /// Returns when the sender of `bytes` may send more.
    pub fn charge(&self, bytes: usize, now: Instant) -> Instant {
        let mut paid_at = self.paid_at.lock();
        *paid_at = now.max(*paid_at) + Duration::from_secs_f64(bytes as f64 / self.bytes_a_second);
        *paid_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_share_the_rate_and_save_nothing_up() {
        let throttle = Throttle::new(1000);
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!([2000, 1000].map(|bytes| throttle.charge(bytes, start)), [at(2), at(3)]);
        assert_eq!(throttle.charge(1000, at(60)), at(61));
    }
}

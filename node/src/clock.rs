//! The clock that leases are timed by.

use rustix::time::{ClockId, clock_gettime};
use terse_model::Moment;

/// On Linux only this clock counts through a suspend. On macOS the monotonic one does.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

pub(crate) fn now() -> Moment {
    let time = clock_gettime(CLOCK);
    Moment(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

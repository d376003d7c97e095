//! The two clocks. Neither makes a system call on Linux.

use rustix::time::{ClockId, clock_gettime};
use terse_model::{Moment, WallTime};

/// On Linux only this clock counts through a suspend. On macOS the monotonic one does.
#[cfg(target_os = "linux")]
const LEASE_CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const LEASE_CLOCK: ClockId = ClockId::Monotonic;

/// For leases and deadlines.
pub(crate) fn now() -> Moment {
    let time = clock_gettime(LEASE_CLOCK);
    Moment(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// For expiry, and the times shown to users.
pub(crate) fn wall() -> WallTime {
    jiff::Timestamp::now().into()
}

//! The two clocks.

use terse_model::{Moment, WallTime};

/// For leases and deadlines.
pub(crate) fn now() -> Moment {
    Moment(terse_wire::clock::nanoseconds())
}

/// For expiry, and the times shown to users.
pub(crate) fn wall() -> WallTime {
    jiff::Timestamp::now().into()
}

//! The stored state of a webhook's deliveries.

use serde::{Deserialize, Serialize};
use terse_model::WallTime;

use crate::changelog::Place;

/// `Deliveries` says how far a webhook's changes have got, or how its clicks fare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deliveries {
    /// The receiver has accepted every change up to here. Clicks have no cursor.
    pub cursor: Option<Place>,
    pub delivered_at: Option<WallTime>,
    /// When the cursor last had to skip changes that the cluster no longer had.
    pub missed_at: Option<WallTime>,
    pub failure: Option<DeliveryFailure>,
}

/// The attempts that have failed since the last one that succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryFailure {
    pub count: u32,
    pub since: WallTime,
    pub cause: String,
    pub retry_at: WallTime,
}

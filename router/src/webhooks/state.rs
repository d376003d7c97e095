//! Loads and saves the state of a webhook's deliveries, and decides when to try again.

use std::time::Duration;

use terse_model::RequestId;
use terse_protocol::{AuxBody, AuxId, AuxRecord, Deliveries, DeliveryFailure};
use terse_runtime::Backoff;

use crate::{clock, cluster::UnavailableReason, links::Links};

/// A failing webhook makes one attempt at a time, so a minute between them burdens no receiver.
const BACKOFF: Backoff =
    Backoff::new(Duration::from_secs(1), Duration::from_secs(60)).with_jitter(0.25);

/// A state that is not saved again for this long is removed, as that of a deleted webhook must be.
const KEPT_FOR: Duration = Duration::from_hours(366 * 24);

const MAX_CAUSE_BYTES: usize = 200;

/// A webhook's [`Deliveries`], with what a compare-and-swap needs.
pub(crate) struct StoredState {
    pub deliveries: Deliveries,
    id: AuxId,
    written_by: Option<RequestId>,
}

impl StoredState {
    pub async fn load(links: &Links, id: AuxId) -> Result<Self, UnavailableReason> {
        let stored = links.client.read_aux(id).await?;
        let written_by = stored.as_ref().map(|aux| aux.written_by);
        let deliveries = match stored.map(|aux| aux.body) {
            Some(AuxBody::Deliveries(deliveries)) => deliveries,
            _ => Deliveries::default(),
        };
        Ok(Self { deliveries, id, written_by })
    }

    /// Loads the state, trying for as long as it takes.
    pub(super) async fn wait_for(links: &Links, id: AuxId) -> Self {
        loop {
            match Self::load(links, id).await {
                Ok(state) => return state,
                Err(_) => tokio::time::sleep(BACKOFF.delay(1)).await,
            }
        }
    }

    /// Saves the state over whatever is stored. A cursor that is lost, or is replaced by an older
    /// one, only causes events to be delivered again.
    pub(super) async fn save(&mut self, links: &Links) {
        for _ in 0..2 {
            let (written_by, until) = (links.client.next_request(), Some(clock::wall() + KEPT_FOR));
            let aux =
                AuxRecord { written_by, until, body: AuxBody::Deliveries(self.deliveries.clone()) };
            let Ok(stored) = links.swap(self.id, self.written_by, Some(aux)).await else { return };
            self.written_by = stored.map(|aux| aux.written_by);
            if self.written_by == Some(written_by) {
                return;
            }
        }
    }

    pub(super) fn is_failing(&self) -> bool {
        self.deliveries.failure.is_some()
    }

    pub(super) fn record_success(&mut self) {
        (self.deliveries.delivered_at, self.deliveries.failure) = (Some(clock::wall()), None);
    }

    /// Records a failed attempt, and returns the time to wait before the next.
    pub(super) fn record_failure(&mut self, mut cause: String) -> Duration {
        let (now, earlier) = (clock::wall(), self.deliveries.failure.take());
        let (count, since) = earlier.map_or((1, now), |it| (it.count.saturating_add(1), it.since));
        let delay = BACKOFF.delay(count);
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        self.deliveries.failure =
            Some(DeliveryFailure { count, since, cause, retry_at: now + delay });
        delay
    }
}

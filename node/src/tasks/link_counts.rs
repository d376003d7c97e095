//! Has the ranges that this node leads count the links that they had before cluster version 2,
//! or before a recovery.

use std::time::Duration;

use terse_model::Format;
use terse_protocol::{Directory, Phase};
use terse_runtime::task::idle;
use tokio::time::{Instant, sleep};

use crate::{replica::range::Command, store::Store};

const PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn run_link_counting(store: &Store) {
    loop {
        idle(sleep(PAUSE)).await;
        let Directory { version, phase, epoch, .. } = store.local_catalog.get().directory;
        if version == Format::FIRST || phase == Phase::Recovering {
            continue;
        }
        for range in store.led_ranges().values() {
            while let began = Instant::now()
                && !range.machine.summary().is_counted(epoch.era)
                && range.propose::<()>(Command::CountLinks(epoch.era)).await.is_ok()
            {
                // This leaves the range three quarters of its time for other commands.
                sleep(3 * began.elapsed()).await;
            }
        }
    }
}

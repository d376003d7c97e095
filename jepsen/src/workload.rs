//! The calls that a run makes while faults are injected.
//!
//! The load is an open loop: every [`Activity`] starts calls on every router at its own pace,
//! whether or not the last has returned. Several bugs show only for half a second after a fault,
//! just when a closed loop would be stuck.
//!
//! Two choices make wrong answers likely to be seen. All routers visit and change the same few [hot
//! links](hot), so their caches always hold something that is about to be out of date. And every
//! acknowledged write is followed at once by a visit through every router.
//!
//! Meanwhile [`races`] test `reuse`, idempotency keys and limited visits, [`catalog`] changes keys,
//! domains and rules, and [`counts`] reads the counts of clicks. [`undo`] races undos with
//! other writes, and [`changes`] follows all of it.
//!
//! To add an operation, give it a [`Call`](crate::history::Call), send it in [`caller`], start it
//! in [`traffic`], and teach the checkers what it means.

mod balancer;
mod caller;
mod catalog;
mod changes;
mod counts;
mod hot;
mod issuer;
mod races;
mod read_back;
mod traffic;
mod undo;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::time::{Sleep, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::balancer::Balancer;
use self::catalog::Catalog;
pub use self::issuer::Issuer;
pub use self::read_back::read_back;
use self::traffic::{Activity, Traffic};
use crate::cluster::FaultyCluster;
use crate::history::{History, Listing, Op, Race, Reading};

/// A `Workload` is the running load. Dropping it starts no more calls.
pub struct Workload {
    pub load: Arc<Load>,
    catalog: Arc<Catalog>,
    consumer: Option<Arc<tokio::sync::Mutex<changes::Consumer>>>,
    running: DropGuard,
}

/// A `Load` is what the tasks of a workload share.
pub struct Load {
    pub routers: Balancer,
    tasks: TaskTracker,
    stopped: CancellationToken,
    recorded: Mutex<Recorded>,
}

/// `Recorded` holds the events that the tasks of a workload add to the history.
#[derive(Default)]
pub struct Recorded {
    pub ops: Vec<Op>,
    pub undo_ops: Vec<Op>,
    pub races: Vec<Race>,
    pub listings: Vec<Listing>,
    pub readings: Vec<Reading>,
}

impl Workload {
    /// Starts the load on a cluster that has no links yet. `is_light` about halves it, for clusters
    /// with tens of ranges, whose heartbeats already use much CPU.
    pub fn start(cluster: &FaultyCluster, seed: u64, is_light: bool, has_history: bool) -> Self {
        // Each rate is per router and second.
        let rate = |normal: f64, light: f64| if is_light { light } else { normal };
        let (tasks, stopped, recorded) = Default::default();
        let load = Arc::new(Load { routers: Balancer::new(cluster), tasks, stopped, recorded });
        let traffic = Arc::new(Traffic::new(load.clone()));
        let paces = [
            (Activity::Visit, rate(50.0, 25.0)),
            (Activity::Read, rate(12.0, 5.0)),
            (Activity::Change, rate(15.0, 8.0)),
            (Activity::Create, rate(6.0, 3.0)),
            (Activity::AliasRace, rate(2.0, 1.0)),
        ];
        let (routers, mut seeds) = (load.routers.count(), StdRng::seed_from_u64(seed));
        for router in 0..routers {
            for (activity, pace) in paces {
                let (traffic, mut rng) = (traffic.clone(), StdRng::from_rng(&mut seeds));
                load.spawn_until_stopped(|_| async move {
                    loop {
                        pause(pace, &mut rng).await;
                        traffic.start(activity, router, &mut rng);
                    }
                });
            }
        }
        races::start(&load, rate(1.5, 0.75) * routers as f64, StdRng::from_rng(&mut seeds));
        for router in 0..routers {
            let (traffic, mut rng) = (traffic.clone(), StdRng::from_rng(&mut seeds));
            load.spawn_until_stopped(|load| async move {
                counts::sample(&load, router, || traffic.hot_code(&mut rng)).await;
            });
        }
        let catalog = Catalog::start(&load, rate(1.0, 0.5), &mut seeds);
        let consumer = has_history.then(|| {
            undo::start(&load, rate(1.0, 0.5), StdRng::from_rng(&mut seeds));
            changes::start(&load, StdRng::from_rng(&mut seeds))
        });
        Self { running: load.stopped.clone().drop_guard(), load, catalog, consumer }
    }

    /// Waits for the calls under way, makes the final reads, and adds all events to `history`. The
    /// cluster should have healed. Returns the result of each step, since none stops the others.
    pub async fn finish(
        self,
        cluster: &mut FaultyCluster,
        history: &mut History,
    ) -> [Result<()>; 6] {
        let Self { load, catalog, consumer, running } = self;
        drop(running);
        load.tasks.close();
        load.tasks.wait().await;
        let Recorded { ops, undo_ops, races, listings, readings } =
            std::mem::take(&mut *load.recorded());
        (history.ops, history.undo_ops, history.races) = (ops, undo_ops, races);
        (history.listings, history.readings) = (listings, readings);
        history.ops.sort_by_key(|op| op.start);

        history.read_back = read_back(cluster, &history.ops).await;
        let raced = races::finish(&load.routers, history).await;
        let current = catalog.finish().await;
        let mut followed = Ok(());
        if let Some(consumer) = consumer {
            let read = consumer.lock().await.finish(&load.routers).await;
            followed = read.map(|read| history.changes_read = Some(read));
        }
        let flushed = cluster.flush_clicks().await;
        // The routers have restarted, so now they know only what the nodes have stored.
        let stored = catalog.finish().await;
        (history.entries, history.losses) = (catalog.take(), cluster.losses.clone());
        [raced, current, followed, flushed, stored, counts::finish(&load.routers, history).await]
    }
}

impl Load {
    /// Returns the operations, races, listings and readings that have ended so far.
    pub fn recorded(&self) -> MutexGuard<'_, Recorded> {
        self.recorded.lock().unwrap()
    }

    fn spawn_until_stopped<F>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(task(self.clone())));
    }
}

/// Waits for a random time, such that on average `pace` pauses take a second.
fn pause(pace: f64, rng: &mut StdRng) -> Sleep {
    sleep(Duration::from_secs_f64(rng.random_range(0.0..2.0) / pace))
}

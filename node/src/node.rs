//! The handle through which a process runs a node.

mod lifecycle;
mod metrics;

use std::{
    io,
    num::NonZeroUsize,
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use terse_raft::{Limits, Storage};
use terse_wire::Credentials;
use tokio::{
    runtime::{Builder, Runtime},
    sync::oneshot,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    config::{Config, Settings},
    error::Error,
    replica::Replica,
    rpc::Server,
    storage::DataDir,
};

/// How long a stopping node waits for work that is still in RocksDB.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

const FULL_DISK_PAUSE: Duration = Duration::from_secs(1);

/// A running node. Dropping it stops it too, without waiting.
pub struct Node {
    probe: Probe,
    stop: DropGuard,
    ended: CancellationToken,
    result: oneshot::Receiver<Result<(), Error>>,
}

impl Node {
    /// Opens the data folder and starts the node's threads.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let data_dir = open_folder(config.data, config.memory, config.threads.get()).await?;
        let settings = Settings {
            advertise: config.advertise,
            zone: config.zone,
            join: config.join,
            credentials: Credentials::new(&config.secret),
            limits: Limits { log_size: config.log_size, snapshot_rate: config.move_rate },
            cluster_settings: config.cluster_settings,
            keep_expired: config.keep_expired,
            keep_history: config.keep_history,
            clicks: config.clicks,
        };
        let (fail, failures) = tokio::sync::mpsc::channel(1);
        let server = Arc::new(Server::new(settings, data_dir, fail));
        let probe = Probe { server: Arc::downgrade(&server), caught_up: Arc::default() };

        let (stop, ended) = (CancellationToken::new(), CancellationToken::new());
        let (report, result) = oneshot::channel();
        let (stopped, on_exit) = (stop.clone(), ended.clone().drop_guard());
        thread::Builder::new().name("node".into()).spawn(move || {
            let storage = server.data_dir.storage.clone();
            let node = async {
                config.listener.set_nonblocking(true)?;
                let listener = config.listener.try_into()?;
                lifecycle::run(server, listener, failures, stopped.cancelled()).await
            };
            report.send(run(config.threads, storage, node)).ok();
            drop(on_exit);
        })?;
        Ok(Self { probe, stop: stop.drop_guard(), ended, result })
    }

    pub fn probe(&self) -> Probe {
        self.probe.clone()
    }

    /// Returns if the node stops by itself. [`Self::stop`] then gives the cause, which is none if
    /// it was removed from its cluster.
    pub async fn failed(&self) {
        self.ended.cancelled().await;
    }

    /// Finishes the calls under way, and closes the data folder.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.stop);
        self.result.await.map_err(|_| io::Error::other("the node's thread panicked"))?
    }
}

/// Opens the data folder, retrying while the disk is too full even after its reserve is released.
async fn open_folder(path: PathBuf, memory: u64, threads: usize) -> Result<DataDir, Error> {
    let mut has_warned = false;
    loop {
        let path = path.clone();
        let opened = tokio::task::spawn_blocking(move || DataDir::open(&path, memory, threads));
        match opened.await.map_err(io::Error::other)? {
            Err(Error::Storage(error)) if error.is_out_of_space() => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::error!("the disk is full, so the node waits to start: {error}");
                }
                tokio::time::sleep(FULL_DISK_PAUSE).await;
            }
            opened => return opened,
        }
    }
}

/// Runs `node` on a runtime of its own, and then closes the storage.
fn run(
    threads: NonZeroUsize,
    storage: Storage,
    node: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let runtime = build_runtime(threads)?;
    let result = runtime.block_on(node);
    storage.stop_waiting();
    if !shut_down(runtime, SHUTDOWN_TIMEOUT) {
        tracing::warn!("RocksDB is still busy, so the node stops without closing it");
        // Otherwise the last of that work would close RocksDB while the process exits.
        std::mem::forget(storage);
    }
    result
}

/// With one thread, the caller's runs every task, and no task ever has to wake another thread.
fn build_runtime(threads: NonZeroUsize) -> io::Result<Runtime> {
    let (mut builder, workers) = match threads.get() {
        1 => (Builder::new_current_thread(), 0),
        workers => (Builder::new_multi_thread(), workers),
    };
    // tokio starts its workers first, and names them and its blocking pool with one function.
    let started = AtomicUsize::new(0);
    let name = move || match started.fetch_add(1, Relaxed) < workers {
        true => "node-worker".to_owned(),
        false => "node-store".to_owned(),
    };
    builder.worker_threads(threads.get()).thread_name_fn(name).enable_all().build()
}

/// Drops the runtime's tasks, and then waits for its blocking work. Returns whether that has ended.
///
/// `Runtime::shutdown_timeout` goes in the other order. A snapshot's reader or writer, which waits
/// for a task, would outlast it, and then close RocksDB while the process exits.
fn shut_down(runtime: Runtime, timeout: Duration) -> bool {
    let (done, ended) = mpsc::channel();
    thread::spawn(move || {
        drop(runtime);
        done.send(()).ok();
    });
    ended.recv_timeout(timeout).is_ok()
}

/// A handle that reads a node's readiness and metrics from any thread, without keeping it alive.
#[derive(Clone)]
pub struct Probe {
    server: Weak<Server>,
    caught_up: Arc<AtomicBool>,
}

impl Probe {
    /// Whether the node waits for `init`, or has caught up since it started. It then stays ready,
    /// so that an election elsewhere does not take it out of service.
    pub fn is_ready(&self) -> bool {
        let Some(server) = self.server.upgrade() else { return false };
        let Some(running) = server.running.get() else { return server.data_dir.is_waiting() };
        // A replica that is still being filled serves nobody yet, and may take hours.
        let is_caught_up = |Replica { raft, .. }: &Replica| {
            let votes = raft.membership().1.voters.iter().any(|set| set.contains(&raft.id()));
            !votes || raft.status().is_nearly_applied
        };
        let store = &running.store;
        if !store.is_rolled_back() && store.replicas().iter().all(is_caught_up) {
            self.caught_up.store(true, Relaxed);
        }
        self.caught_up.load(Relaxed)
    }

    /// Sets the gauges. Call it before each scrape.
    pub fn publish_metrics(&self) {
        if let Some(running) = self.server.upgrade().as_ref().and_then(|s| s.running.get()) {
            metrics::publish(&running.store);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its blocking work has begun, holds `held`, and lasts until the returned sender is dropped.
    fn busy_runtime(held: Arc<()>) -> (Runtime, mpsc::Sender<()>) {
        let runtime = Builder::new_current_thread().build().unwrap();
        let ((begin, begun), (release, released)) = (mpsc::channel(), mpsc::channel());
        runtime.spawn_blocking(move || {
            begin.send(()).unwrap();
            released.recv().ok();
            drop(held);
        });
        begun.recv().unwrap();
        (runtime, release)
    }

    #[test]
    fn work_that_waits_for_a_task_has_ended_after_a_shutdown() {
        let database = Arc::new(());
        let (runtime, release) = busy_runtime(database.clone());
        runtime.spawn(async move {
            let _release = release;
            std::future::pending::<()>().await;
        });
        assert!(shut_down(runtime, Duration::from_secs(60)));
        assert_eq!(Arc::strong_count(&database), 1);
    }

    #[test]
    fn work_that_hangs_does_not_hold_up_a_shutdown() {
        let (runtime, _release) = busy_runtime(Arc::default());
        assert!(!shut_down(runtime, Duration::from_millis(10)));
    }
}

//! Builds a router's parts from its [`Config`], and starts and stops its threads.

mod control;
mod probe;

use std::{
    io::{self, ErrorKind},
    net::TcpListener,
    num::NonZeroUsize,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::OptionFuture;
pub use probe::Probe;
use terse_model::BaseUrl;
use terse_runtime::task::{self, spawn_thread};
use terse_wire::{Credentials, Secret};
use tokio::time::timeout;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::{AbortOnDropHandle, TaskTracker},
};

use crate::{
    clicks::{ClickBuffers, ClickPipeline, ClickQueues, Counting, Events},
    config::{AddressPolicy, Network, Port, Ports, Sealer, Settings, SingleSignOn, Tls},
    http::{self, Balancer, MemoryBudget, Pages, Worker},
    links::{Links, Passwords},
    oidc::Provider,
    request::{Countries, Limits, Proxies, Rates},
    runtime::control::Control,
    service::{Scanner, ServiceState, SharedState},
    telemetry::{
        JsonLog, LogTarget,
        request_log::{self, RequestLog},
    },
    webhooks,
};

/// How long a stop waits for the logs. A log that nobody reads must not block the exit.
const LOG_TIMEOUT: Duration = Duration::from_secs(1);

/// Everything that is needed to start a [`Router`].
pub struct Config {
    pub listener: TcpListener,
    /// A separate port for the API. Without it, the API is served on `listener`.
    pub api: Option<ApiPort>,
    /// The certificate and its key. Without them, both ports speak plain HTTP.
    pub tls: Option<Tls>,
    /// The addresses of any of the cluster's nodes.
    pub join: Vec<String>,
    pub secret: Secret,
    /// The default domain's URL. Without it, short URLs are made from each request's `Host`.
    pub base_url: Option<BaseUrl>,
    pub guards: Guards,
    pub single_sign_on: Option<SingleSignOn>,
    pub pages: Pages,
    pub countries: Countries,
    pub threads: NonZeroUsize,
    /// The size of the link cache in bytes. Zero turns the cache off.
    pub cache_size: u64,
    /// The size in bytes of the Bloom filters of all ranges together.
    pub filter_size: u64,
    /// How long after a lease has lapsed its range's links are still served, marked stale.
    pub stale_for: Duration,
    pub allow_private: bool,
    pub max_connections: usize,
    /// Caps the size of ID blocks, which otherwise follows the rate of creates.
    pub max_id_block: u64,
    pub scanner: Option<Scanner>,
    /// The private addresses that webhooks may reach.
    pub webhook_allow: Vec<Network>,
    /// The settings of click counting. Without them, clicks are not counted.
    pub clicks: Option<Counting>,
    /// How many of the hottest links to cache before it reports ready.
    pub warm_links: usize,
}

/// The settings against abuse: trusted proxies, rate limits, and the audit and access logs.
pub struct Guards {
    pub proxies: Proxies,
    /// Whether a caller without a key may create a plain link.
    pub anonymous: bool,
    pub rates: Rates,
    pub audit_log: LogTarget,
    pub access_log: LogTarget,
}

/// A separate port for the API and the console, which the public port then does not serve.
pub struct ApiPort {
    pub listener: TcpListener,
    /// Whether this port speaks plain HTTP even if the public port has TLS.
    pub plain: bool,
}

/// A running router. Dropping it stops it too, without waiting.
pub struct Router {
    probe: Probe,
    json_logs: [Arc<JsonLog>; 2],
    stop: DropGuard,
    control: TaskTracker,
    log: TaskTracker,
}

impl Router {
    /// Starts the router's threads. It answers 503 until it has reached the cluster.
    pub fn start(config: Config) -> io::Result<Self> {
        let Config { listener, join, threads, cache_size, filter_size, max_id_block, .. } = config;
        if join.is_empty() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a router needs a node to join"));
        }
        let public_port = listener.local_addr()?.port();
        let api_address = config.api.as_ref().map(|api| api.listener.local_addr()).transpose()?;
        let api_is_plain = config.api.as_ref().is_some_and(|api| api.plain);
        let ports = Ports::new(listener.local_addr()?, api_address, config.tls, api_is_plain);
        let mut listeners: Vec<_> = (0..threads.get()).map(|_| Vec::new()).collect();
        let api = config.api.map(|api| (api.listener, Port::Api));
        for (first, port) in [(listener, Port::Public)].into_iter().chain(api) {
            let sockets = http::listener::replicate(first, threads.get())?;
            listeners.iter_mut().zip(sockets).for_each(|(own, socket)| own.push((socket, port)));
        }
        metrics::gauge!("terse_cache_capacity_bytes").set(cache_size as f64);
        metrics::gauge!("terse_filter_capacity_bytes").set(filter_size as f64);
        metrics::gauge!("terse_http_connections_limit").set(config.max_connections as f64);
        let settings = Arc::new(Settings {
            base_path: config.base_url.as_ref().map_or("", BaseUrl::path).to_owned(),
            base_url: config.base_url,
            ports: ports.map_err(io::Error::other)?,
            anonymous: config.guards.anonymous,
            allow_private: config.allow_private,
            scan: config.scanner.is_some(),
            webhook_policy: AddressPolicy::PublicAnd(config.webhook_allow),
            sealer: Sealer::new(config.secret.derive("sealed values 1")),
        });
        let probe = Probe {
            cluster: Arc::default(),
            readiness: Arc::default(),
            metrics: (0..threads.get()).map(|_| Arc::default()).collect(),
            clicks: ClickBuffers::new(config.clicks.as_ref().map_or(0, |_| threads.get())).into(),
            limits: Limits::new(&config.guards.rates).into(),
            tls: settings.ports.tls(Port::Public).cloned(),
        };

        let log_threads = TaskTracker::new();
        let audit_log = Arc::new(JsonLog::open("audit", config.guards.audit_log, &log_threads)?);
        let access_log = Arc::new(JsonLog::open("access", config.guards.access_log, &log_threads)?);
        let request_lines = Arc::new(request_log::start(&log_threads)?);
        log_threads.close();

        let (pages, countries) = (Arc::new(config.pages), Arc::new(config.countries));
        let (workers, stop) = (TaskTracker::new(), CancellationToken::new());
        // An error below also stops the threads that have started.
        let stop_guard = stop.clone().drop_guard();
        let passwords = Arc::<Passwords>::default();
        let provider =
            config.single_sign_on.map(Provider::new).transpose().map_err(io::Error::other)?;
        let shared = Arc::new(SharedState::new(settings.clone(), probe.limits.clone(), provider));
        let balancers = Balancer::for_workers(threads.get());
        for (number, (listeners, balancer)) in listeners.into_iter().zip(balancers).enumerate() {
            let service = ServiceState::new(shared.clone(), audit_log.clone());
            let worker = Arc::new(Worker {
                number,
                settings: settings.clone(),
                proxies: config.guards.proxies.clone(),
                limits: probe.limits.clone(),
                countries: countries.clone(),
                pages: pages.clone(),
                readiness: probe.readiness.clone(),
                clicks: probe.clicks.clone(),
                metrics: probe.metrics[number].clone(),
                access_log: access_log.clone(),
                request_log: RequestLog::new(request_lines.clone()),
                max_connections: config.max_connections.div_ceil(threads.get()),
                memory: MemoryBudget::default(),
                service,
            });
            let (follower, current) = (worker.clone(), probe.cluster.clone());
            let passwords = passwords.clone();
            // The worker gets new `Links` for each `Cluster`, and this task drives their clients.
            let follow = async move {
                let links = |cluster| Links::new(cluster, config.stale_for, passwords.clone());
                current.for_each(|cluster| follower.service.switch_to(links(cluster))).await;
            };
            // Each worker has a token of its own, since waiting for one takes its lock.
            let stopped = stop.child_token().cancelled_owned();
            spawn_thread("router-worker", workers.token(), async move {
                let _follow = AbortOnDropHandle::new(tokio::spawn(follow));
                http::serve(worker, listeners, balancer, stopped).await;
            })?;
        }
        workers.close();

        // The control thread outlives these, whose last batches may have to follow a split.
        let (clicks_threads, click_queues) =
            (TaskTracker::new(), Arc::new(ClickQueues::with_metrics()));
        if let Some(counting) = config.clicks {
            let events = Events::open(counting.events)?;
            for (thread, events) in std::iter::repeat_n(events, probe.clicks.threads()).enumerate()
            {
                let pipeline = ClickPipeline {
                    buffers: probe.clicks.clone(),
                    thread,
                    countries: countries.clone(),
                    flush_every: counting.flush_every,
                    events,
                    webhooks: click_queues.clone(),
                };
                let (cluster, workers) = (probe.cluster.clone(), workers.clone());
                let work = async move { pipeline.run(&cluster, workers.wait()).await };
                spawn_thread("router-clicks", clicks_threads.token(), work)?;
            }
        }
        clicks_threads.close();

        let control_thread = TaskTracker::new();
        if let Some(scanner) = &config.scanner {
            let work = scanner.start(probe.cluster.clone(), audit_log.clone())?;
            let work = stop.clone().run_until_cancelled_owned(work);
            spawn_thread("router-scanner", control_thread.token(), async { _ = work.await })?;
        }
        let (cluster, threads) = (probe.cluster.clone(), [workers.clone(), clicks_threads.clone()]);
        spawn_thread("router-webhooks", control_thread.token(), async move {
            let ended = async { _ = tokio::join!(threads[0].wait(), threads[1].wait()) };
            webhooks::run(&cluster, &settings, &click_queues, ended).await;
        })?;
        let control = Control {
            probe: probe.clone(),
            credentials: Credentials::new(&config.secret).with_port(public_port),
            join,
            cache_size,
            filter_size,
            max_id_block,
            warm_links: config.warm_links,
        };
        let tls = probe.tls.clone();
        spawn_thread("router-control", control_thread.token(), async move {
            let reload =
                OptionFuture::from(tls.map(|tls| task::run("tls_reload", tls.run_reload())));
            let ended = async { _ = tokio::join!(workers.wait(), clicks_threads.wait()) };
            tokio::join!(stop.run_until_cancelled(reload), control.run(ended));
        })?;
        control_thread.close();
        let (json_logs, stop) = ([audit_log, access_log], stop_guard);
        Ok(Self { probe, json_logs, stop, control: control_thread, log: log_threads })
    }

    pub fn probe(&self) -> Probe {
        self.probe.clone()
    }

    pub async fn ready(&self) {
        self.probe.readiness.ready.wait().await;
    }

    /// Makes the router report "not ready" from now on. It keeps serving requests.
    pub fn announce_stop(&self) {
        self.probe.readiness.leaving.store(true, Relaxed);
    }

    /// Closes the ports, and returns once open requests are answered and their clicks delivered.
    pub async fn stop(self) {
        drop(self.stop);
        self.control.wait().await;
        self.json_logs.iter().for_each(|log| log.close());
        timeout(LOG_TIMEOUT, self.log.wait()).await.ok();
    }
}

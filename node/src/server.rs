//! A node's life on its own thread: waiting for a plan, starting its replicas, serving, stopping.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use terse_model::GroupId;
use terse_raft::{Storage, blocking};
use terse_wire::{ClusterId, Credentials, Driver, Incoming, Lane, Responder, codec};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    Error,
    admin::protocol::{Hello, Request},
    folder::{Folder, Identity},
    keys, leadership,
    member::Member,
    roster,
    service::Service,
};

/// Far more than the threads of all routers and nodes of a large cluster.
const MAX_CONNECTIONS: usize = 16_384;

/// Callers that have not yet proved the secret. Each has a few seconds to do so.
const MAX_STRANGERS: usize = 1024;

/// Longer than a change can wait for leases.
const DRAIN_PATIENCE: Duration = Duration::from_secs(3);

/// A disk fills by megabytes in this time, far less than the room that is kept free.
const MEASURE_DISK_EVERY: Duration = Duration::from_millis(250);

/// How often write buffers are moved into files.
const FLUSH_EVERY: Duration = Duration::from_secs(6 * 3600);

pub(crate) struct Settings {
    pub advertise: String,
    pub zone: String,
    pub join: Vec<String>,
    pub credentials: Credentials,
    pub log_size: u64,
}

/// What the node's connections share.
pub(crate) struct Server {
    settings: Settings,
    pub folder: Folder,
    identity: Mutex<Identity>,
    pub service: OnceLock<Arc<Service>>,
    strangers: Semaphore,
}

type AdminCall = (Request, Responder);

impl Server {
    pub fn new(settings: Settings, folder: Folder, identity: Identity) -> Self {
        let (identity, strangers) = (Mutex::new(identity), Semaphore::new(MAX_STRANGERS));
        Self { settings, folder, identity, service: OnceLock::new(), strangers }
    }

    pub fn is_started(&self) -> bool {
        self.identity.lock().started
    }

    fn cluster(&self) -> Option<ClusterId> {
        self.identity.lock().plan.as_ref().map(|plan| plan.cluster)
    }

    /// Serves until `stop`, or until something fails.
    pub async fn run(
        self: Arc<Self>,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let (admin, admin_calls) = mpsc::channel(64);
        let stop = async {
            stop.await;
            if let Some(service) = self.service.get() {
                timeout(DRAIN_PATIENCE, leadership::hand_over(&service.member)).await.ok();
                timeout(DRAIN_PATIENCE, service.drain()).await.ok();
                timeout(DRAIN_PATIENCE, service.member.host.stop()).await.ok();
            }
            Ok(())
        };
        tokio::select! {
            stopped = stop => stopped,
            failed = self.clone().accept(listener, admin) => failed,
            failed = self.live(admin_calls) => failed,
            Err(error) = self.check_join_addresses() => Err(error),
        }
    }

    /// Answers the operator, one call at a time, and watches the node's background tasks.
    async fn live(&self, mut admin_calls: mpsc::Receiver<AdminCall>) -> Result<(), Error> {
        let (failure, mut failures) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        loop {
            if self.is_started() && self.service.get().is_none() {
                let member = Arc::new(self.start_member().await?);
                self.spawn_tasks(&member, &mut tasks);
                self.service.get_or_init(|| Arc::new(Service::new(member, failure.clone())));
            }
            tokio::select! {
                Some((request, responder)) = admin_calls.recv() => self.administer(request, responder).await?,
                Some(ended) = tasks.join_next() => ended.map_err(std::io::Error::other)??,
                Some(error) = failures.recv() => return Err(error.into()),
            }
        }
    }

    async fn start_member(&self) -> Result<Member, Error> {
        let Identity { store, plan, .. } = self.identity.lock().clone();
        let place = plan.and_then(|plan| Some((*plan.stores.get(&store)?, plan.cluster)));
        let (id, cluster) =
            place.ok_or(terse_raft::Error::Damaged("the node is not in its plan"))?;
        let member =
            Member::start(id, cluster, self.folder.storage.clone(), &self.settings).await?;
        tracing::info!(%cluster, node = %id, ranges = member.ranges.len(), "started its replicas");
        Ok(member)
    }

    fn spawn_tasks(
        &self,
        member: &Arc<Member>,
        tasks: &mut JoinSet<Result<(), terse_raft::Error>>,
    ) {
        for (_, replica) in member.replicas() {
            tasks.spawn(replica.clone().follow_elections());
        }
        tasks.spawn(roster::keep_current(member.clone(), self.settings.join.clone()));
        let spread = leadership::keep_spread(member.clone());
        tasks.spawn(async {
            spread.await;
            Ok(())
        });
        tasks.spawn(every(FLUSH_EVERY, member.storage.clone(), Storage::flush));
        tasks.spawn(every(MEASURE_DISK_EVERY, member.storage.clone(), |storage| {
            storage.measure_disk();
            Ok(())
        }));
    }

    async fn administer(&self, request: Request, responder: Responder) -> Result<(), Error> {
        let member = self.service.get().map(|service| &service.member);
        let mut identity = self.identity.lock().clone();
        match request {
            Request::Hello => responder.reply(&Hello {
                store: identity.store,
                address: self.settings.advertise.clone(),
                zone: self.settings.zone.clone(),
                cluster: self.cluster(),
                node: member.map(|member| member.roster.own().clone()),
            }),
            Request::Plan(offer) => {
                if identity.plan.is_none() {
                    identity.plan = offer
                        .filter(|plan| plan.stores.contains_key(&identity.store))
                        .map(|plan| *plan);
                    self.store(identity.clone(), vec![], vec![]).await?;
                }
                responder.reply(&identity.plan);
            }
            Request::Start(cluster) => {
                let Some(plan) = identity.plan.as_ref().filter(|plan| plan.cluster == cluster)
                else {
                    return Ok(());
                };
                let is_news = !identity.started;
                if is_news {
                    let seeds = plan.seeds(plan.stores[&identity.store]);
                    let mut records = vec![(keys::ROSTER.to_vec(), codec::encode(&plan.catalog))];
                    if seeds.iter().any(|seed| seed.group.0 == GroupId::META.0) {
                        records.push((keys::CATALOG.to_vec(), codec::encode(&plan.catalog)));
                    }
                    self.store(Identity { started: true, ..identity }, records, seeds).await?;
                }
                responder.reply(&is_news);
            }
            Request::Directory => {
                responder.reply(
                    &member
                        .map(|member| (member.cluster, member.roster.catalog().directory.clone())),
                );
            }
            Request::Report => responder.reply(&member.map(|member| member.report())),
        }
        Ok(())
    }

    async fn store(
        &self,
        identity: Identity,
        mut records: Vec<(Vec<u8>, Vec<u8>)>,
        seeds: Vec<terse_raft::Seed>,
    ) -> Result<(), Error> {
        records.push(identity.record());
        let state = self.folder.storage.state.clone();
        blocking(move || state.store(records, seeds)).await?;
        *self.identity.lock() = identity;
        Ok(())
    }

    /// Fails if the `--join` addresses lead to another cluster and not to this folder's. One
    /// stray node among them must not stop a healthy one.
    async fn check_join_addresses(&self) -> Result<(), Error> {
        let Some(ours) = self.cluster() else {
            tracing::info!("waiting for `terse init`");
            return Ok(());
        };
        let others =
            self.settings.join.iter().filter(|address| **address != self.settings.advertise);
        let greet = async |address: &String| {
            let greeted =
                terse_wire::connect(&self.settings.credentials, address, None, Lane::Admin);
            Some((address.clone(), greeted.await.ok()?.1?))
        };
        let found: Vec<_> = join_all(others.map(greet)).await.into_iter().flatten().collect();
        match found.first() {
            Some((address, theirs)) if found.iter().all(|(_, cluster)| *cluster != ours) => {
                let (path, address) = (self.folder.path.clone(), address.clone());
                Err(Error::OtherCluster { path, ours, address, theirs: *theirs })
            }
            _ => Ok(()),
        }
    }

    async fn accept(
        self: Arc<Self>,
        listener: TcpListener,
        admin: mpsc::Sender<AdminCall>,
    ) -> Result<(), Error> {
        let mut connections = JoinSet::new();
        loop {
            let accepted = listener.accept().await;
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok((socket, _)) if connections.len() < MAX_CONNECTIONS => {
                    connections.spawn(self.clone().serve(socket, admin.clone()));
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn serve(self: Arc<Self>, socket: TcpStream, admin: mpsc::Sender<AdminCall>) {
        let Ok(stranger) = self.strangers.try_acquire() else { return };
        let greeted = terse_wire::accept(&self.settings.credentials, socket, self.cluster()).await;
        drop(stranger);
        match (greeted, self.service.get()) {
            (Ok((driver, Lane::Admin)), _) => forward(driver, admin).await,
            (Ok((driver, Lane::Service)), Some(service)) => service.serve(driver).await,
            (Ok((driver, Lane::Raft)), Some(service)) => service.member.host.serve(driver).await,
            (Ok((driver, Lane::Snapshot)), Some(service)) => {
                service.member.host.receive_snapshot(driver).await;
            }
            // The caller dials again.
            (Ok(_), None) => {}
            // The caller logs the cause. Here it would let strangers fill the log.
            (Err(error), _) => {
                metrics::counter!("terse_connections_refused_total").increment(1);
                tracing::debug!("refused a caller: {error}");
            }
        }
    }
}

async fn every(
    period: Duration,
    storage: Storage,
    chore: fn(&Storage) -> Result<(), terse_raft::Error>,
) -> Result<(), terse_raft::Error> {
    loop {
        sleep(period).await;
        let storage = storage.clone();
        blocking(move || chore(&storage)).await?;
    }
}

async fn forward(driver: Driver, admin: mpsc::Sender<AdminCall>) {
    let handle = |incoming| {
        if let Incoming::Call(body, responder) = incoming
            && let Ok(request) = codec::decode(&body)
        {
            admin.try_send((request, responder)).ok();
        }
    };
    driver.run(handle).await;
}

//! Answers the admin channel, which operators, joining nodes and the meta group's leader call.

use std::sync::Arc;

use terse_admin::request::{BootstrapPlan, Hello, Request};
use terse_model::{Format, GroupId};
use terse_protocol::{
    Phase,
    admin::{Call, GroupOp},
    message::{ReadFrom, RpcError},
};
use terse_raft::{Compaction, Error, blocking};
use terse_wire::{ClusterId, Driver, Incoming, Responder, codec};
use tokio::task::JoinSet;

use super::{Running, Server};
use crate::{
    replica::{initial, meta},
    storage::{DataDir, Identity, ids},
    store::{Store, local_catalog, manager::recovery},
    tasks::leadership,
};

/// The limit on calls in flight per connection. The meta group's leader sends one for each step.
const MAX_CALLS: usize = 256;

pub(crate) async fn serve(server: &Arc<Server>, driver: Driver) {
    let mut calls = JoinSet::new();
    let handle = |incoming| {
        while calls.try_join_next().is_some() {}
        if let Incoming::Call(body, responder) = incoming
            && let Ok(request) = codec::decode(&body)
            && calls.len() < MAX_CALLS
        {
            let server = server.clone();
            calls.spawn(async move {
                if let Err(error) = answer(&server, request, responder).await {
                    server.failures.try_send(error).ok();
                }
            });
        }
    };
    driver.run(handle).await;
    // A call may have written to disk but not yet updated memory, so it outlives its caller.
    while calls.join_next().await.is_some() {}
}

async fn answer(server: &Server, request: Request, responder: Responder) -> Result<(), Error> {
    let (running, Server { data_dir, settings, .. }) = (server.running.get(), server);
    match request {
        Request::Hello => {
            let Identity { folder, plan, membership } = data_dir.identity();
            responder.reply(&Hello {
                folder,
                address: settings.advertise.clone(),
                zone: settings.zone.clone(),
                cluster: data_dir.cluster(),
                has_plan: plan.is_some(),
                is_member: membership.is_some(),
                has_join: !settings.join.is_empty(),
            });
        }
        Request::Plan(offer) => responder.reply(&accept_plan(data_dir, *offer).await?),
        Request::Start(cluster) => {
            if let Some(is_new) = start(data_dir, cluster).await? {
                responder.reply(&is_new);
            }
        }
        Request::Catalog => {
            responder.reply(&running.map(|it| (it.store.cluster, it.store.catalog())))
        }
        Request::Call(call) => match running {
            Some(running) => answer_call(running, call, responder).await?,
            None => responder.reply(&Err::<(), _>(RpcError::NotReady)),
        },
    }
    Ok(())
}

/// Stores `offer` if the node has no cluster and is named in it. Returns the plan that it then has.
async fn accept_plan(
    data_dir: &DataDir,
    offer: BootstrapPlan,
) -> Result<Option<BootstrapPlan>, Error> {
    let _guard = data_dir.identity_lock.lock().await;
    let identity = data_dir.identity();
    if identity.cluster().is_none() && offer.node(identity.folder).is_some() {
        let version = offer.catalog.directory.version;
        let identity = Identity { plan: Some(offer), ..identity };
        data_dir.store_identity(identity, version, vec![], vec![]).await?;
    }
    Ok(data_dir.identity().plan)
}

/// Creates the planned replicas. Returns whether that was needed, or `None` without such a plan.
async fn start(data_dir: &DataDir, cluster: ClusterId) -> Result<Option<bool>, Error> {
    let _guard = data_dir.identity_lock.lock().await;
    let identity = data_dir.identity();
    let plan = identity.plan.as_ref().filter(|plan| plan.cluster == cluster);
    let own = plan.and_then(|plan| plan.node(identity.folder)).map(|node| node.id);
    let (Some(BootstrapPlan { catalog, .. }), Some(own)) = (plan, own) else { return Ok(None) };
    if identity.membership.is_some() {
        return Ok(Some(false));
    }
    let mut records = local_catalog::records(catalog, None);
    let new_replicas = initial::initial_replicas(&catalog.directory, own);
    if catalog.directory.meta.replica_id(own).is_some() {
        records.extend(meta::records(catalog));
    }
    let version = catalog.directory.version;
    let identity = Identity { membership: Some((cluster, own)), ..identity };
    data_dir.store_identity(identity, version, records, new_replicas).await?;
    Ok(Some(true))
}

async fn answer_call(running: &Running, call: Call, responder: Responder) -> Result<(), Error> {
    let Running { store, manager, service } = running;
    let done = Ok::<(), RpcError>(());
    match call {
        Call::Report { from_safe_leader } => {
            if from_safe_leader {
                store.local_catalog.set_polled(true);
                store.id_counters.confirm_safe(store);
            }
            responder.reply(&Ok::<_, RpcError>(store.report()));
        }
        Call::UpdateCatalog(catalog) => {
            store.update_catalog(*catalog).await?;
            responder.reply(&done);
        }
        Call::Edit { expected, edits } => {
            // No node may take a half-restored registry for the whole.
            let is_part = matches!(edits[..], [terse_protocol::edit::Edit::AdoptRegistry(_), ..]);
            let edited = async { store.meta()?.edit(expected, edits).await }.await;
            // Update the local catalog, so that the caller's next command sees this one's effect.
            if matches!(edited, Ok(Ok(_))) && !is_part {
                store.update_catalog(store.catalog()).await?;
            }
            responder.reply(&edited);
        }
        Call::GroupOp { era, group, op } => responder.reply(&execute(store, era, group, op).await),
        Call::Page { range, interval } => responder.reply(&service.page(range, interval).await),
        Call::History((range, request)) => service.answer_history(range, request, responder).await,
        Call::Load { range, items } => {
            responder.reply(&async { store.range(range)?.load(items).await }.await);
        }
        Call::ForceNewRange { range, last }
            if store.local_catalog.get().directory.phase == Phase::Recovering =>
        {
            manager.force_new_range(range, last).await?;
            responder.reply(&done);
        }
        Call::ForceNewRange { .. } => responder.reply(&Err::<(), _>(RpcError::NotReady)),
        Call::Rules(after) => {
            responder.reply(&service.rules(after, u32::MAX, ReadFrom::Leader).await);
        }
        Call::LastRuleChange(()) => {
            responder.reply(&async { store.meta()?.last_rule_change().await }.await);
        }
        Call::Clock(()) => responder.reply(&Ok::<_, RpcError>(terse_admin::wall_clock())),
        Call::SetRules(changes) => {
            responder.reply(&async { store.meta()?.set_rules(changes, None).await }.await);
        }
        Call::Compact => {
            let storage = store.storage.clone();
            responder.reply(&match blocking(move || storage.compact()).await? {
                Compaction::Done => done,
                Compaction::Busy => Err(RpcError::Busy),
                Compaction::Failed => Err(RpcError::Broken),
            });
        }
        Call::Require(format) => {
            store.format.raise(format.min(Format::NEWEST)).await?;
            responder.reply(&done);
        }
        Call::Revocations(()) => responder.reply(&Ok::<_, RpcError>(match store.meta() {
            Ok(meta) => meta.unapplied_revocations().await?,
            Err(_) => Vec::new(),
        })),
        Call::ForceNewMeta(catalog, revoked) => {
            match recovery::with_newest_registry(store, *catalog, &revoked).await {
                Ok(catalog) => {
                    manager.force_new_meta(catalog).await?;
                    responder.reply(&done);
                }
                Err(error) => responder.reply(&Err::<(), _>(error)),
            }
        }
        Call::Registry((digests, from)) => responder.reply(&service.registry(digests, from).await),
        Call::FetchRegistry(source) => {
            store.local_catalog.registry_source.send_replace(source);
            responder.reply(&done);
        }
    }
    Ok(())
}

async fn execute(store: &Store, era: u32, group: GroupId, op: GroupOp) -> Result<(), RpcError> {
    // A meta group from before a recovery has no authority, so no replica here exists for it.
    if era < store.local_catalog.get().directory.epoch.era {
        return Err(RpcError::NoReplica);
    }
    let replica = store.replica(group)?;
    replica.leading()?;
    match op {
        GroupOp::SetMembers { expected, members } => {
            let (expected, members) = (expected.map(ids::raft_log_id), ids::raft_members(members));
            let changed = replica.raft.change_membership(expected, members).await;
            changed.map_err(|rejected| replica.rpc_error(rejected))
        }
        GroupOp::TransferLeader(transferee) => {
            let named = ids::raft_replica(transferee);
            let transferee = leadership::transferee_in_move(&replica.raft.status(), named);
            replica.raft.transfer_leadership(transferee.ok_or(RpcError::NotReady)?).await;
            Ok(())
        }
        GroupOp::Split { interval, child } => store.range(group)?.split(interval, child).await,
    }
}

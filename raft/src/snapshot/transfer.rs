//! Both ends of a snapshot's connection.

use std::time::Duration;

use terse_wire::{CallError, ConnectError, Connection, Driver, Incoming, Responder, codec};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{Contents, Source, Staged};
use crate::{
    Error, GroupId, Host, ReplicaId,
    format::{Transfer, Vote},
    types::Snapshot,
};

/// For each snapshot, so that it leaves disk and network to visits.
const BYTES_A_SECOND: f64 = (64 << 20) as f64;

/// A dead receiver ends the connection long before this. It is for one whose disk has stalled.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub(crate) enum TransferError {
    #[error(transparent)]
    Local(#[from] Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("{0}")]
    Refused(&'static str),
}

/// Returns the receiver's vote once it has installed the snapshot.
pub(crate) async fn send(
    connection: Connection,
    (group, to, vote): (GroupId, ReplicaId, Vote),
    mut source: Source,
) -> Result<Vote, TransferError> {
    let offer = Transfer::Offer { group, to, vote, checkpoint: source.checkpoint.clone() };
    connection.call::<()>(&offer, PATIENCE).await?;
    let mut chunks = 0;
    while let Some(chunk) = source.next().await? {
        let bytes: usize = chunk.iter().map(|(key, value)| key.len() + value.len()).sum();
        let due = Instant::now() + Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND);
        connection.call::<()>(&Transfer::Chunk(chunk), PATIENCE).await?;
        chunks += 1;
        sleep_until(due).await;
    }
    Ok(connection.call(&Transfer::Finish { chunks }, PATIENCE).await?)
}

/// Serves one connection. All that can be refused is refused here, because to openraft a failed
/// install is fatal.
pub(crate) async fn receive(host: &Host, driver: Driver) {
    // The sender makes one call at a time.
    let (sender, calls) = mpsc::channel(1);
    let connection = driver.run(move |incoming| {
        if let Incoming::Call(body, responder) = incoming
            && let Ok(call) = codec::decode(&body)
        {
            sender.try_send((call, responder)).ok();
        }
    });
    // The connection outlives the install, to deliver its last reply.
    if let (Err(error), _) = tokio::join!(install(host, calls), connection) {
        tracing::warn!("dropped an incoming snapshot: {error}");
    }
}

async fn install(
    host: &Host,
    mut calls: mpsc::Receiver<(Transfer, Responder)>,
) -> Result<(), TransferError> {
    use TransferError::Refused;

    let Some((Transfer::Offer { group, to, vote, checkpoint }, responder)) = calls.recv().await
    else {
        return Err(Refused("it made no offer"));
    };
    let group = host.replica(group, to).ok_or(Refused("its replica does not live here"))?;
    let _alone = group.receiving.try_lock().map_err(|_| Refused("another is arriving"))?;
    responder.reply(&());

    let meta = checkpoint.meta();
    let (sender, queue) = mpsc::channel(1);
    let write = async { Ok(Staged::write(&group.applier, checkpoint, queue).await?) };
    let read = async move {
        let mut received = 0;
        loop {
            match calls.recv().await {
                Some((Transfer::Chunk(chunk), responder)) => {
                    sender.send(chunk).await.ok();
                    received += 1;
                    responder.reply(&());
                }
                Some((Transfer::Finish { chunks }, done)) if chunks == received => return Ok(done),
                _ => return Err(Refused("it was cut short")),
            }
        }
    };
    let (staged, responder) = tokio::try_join!(write, read)?;

    let snapshot = Snapshot { meta, snapshot: Contents::Received(staged) };
    let installed = group.raft.install_full_snapshot(vote.into(), snapshot).await;
    responder.reply(&Vote::from(installed.map_err(|_| Refused("the replica has stopped"))?.vote));
    Ok(())
}

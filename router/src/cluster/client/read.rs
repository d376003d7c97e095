//! Reads from one range: a record from its leader or any replica, and anything else from its leader.

use serde::de::DeserializeOwned;
use terse_model::{GroupId, Index, Key, MonotonicTime, Position};
use terse_protocol::{
    Record,
    message::{Read, ReadFrom, Request, RpcError},
};

use super::ClusterClient;
use crate::{
    clock,
    cluster::{Group, UnavailableReason},
};

impl ClusterClient {
    /// Asks the leader of the range that owns `position`, following elections and splits.
    pub(super) async fn ask_owner<A: DeserializeOwned>(
        &self,
        position: Position,
        request: impl Fn(GroupId) -> Request,
        deadline: MonotonicTime,
    ) -> Result<A, UnavailableReason> {
        loop {
            let range = self.cluster().ranges.get(position);
            if let Some(reply) =
                self.ask_range(&range, position, &request(range.id), deadline).await?
            {
                return Ok(reply);
            }
        }
    }

    /// Makes one round of attempts to ask the leader of `range`. If it finds none, or the range no
    /// longer owns `position`, it pauses and returns `None`.
    pub(super) async fn ask_range<A: DeserializeOwned>(
        &self,
        range: &Group,
        position: Position,
        request: &Request,
        deadline: MonotonicTime,
    ) -> Result<Option<A>, UnavailableReason> {
        for _ in 0..range.replica_count() {
            let (node, max_wait) = (range.leader(), deadline.since(clock::now()));
            match self.nodes.call(node, request, max_wait).await {
                Ok(Ok(reply)) => return Ok(Some(reply)),
                Ok(Err(RpcError::Busy)) => return Err(UnavailableReason::Overloaded),
                Ok(Err(RpcError::GroupDiskFull)) => return Err(UnavailableReason::DiskFull),
                Ok(Err(RpcError::NotOwned)) => {
                    self.cluster().suspect_split(range, position);
                    break;
                }
                failed => {
                    self.cluster().guess_next_leader(
                        range,
                        node,
                        failed.ok().and_then(Result::err),
                    );
                }
            }
        }
        self.nodes.pause_before_retry(range, false, deadline).await.map(|()| None)
    }

    /// Makes a linearizable read from the range's leader.
    pub async fn read(
        &self,
        key: &Key,
        deadline: MonotonicTime,
    ) -> Result<Option<Record>, UnavailableReason> {
        loop {
            let range = self.cluster().ranges.get(key.position());
            if let Some(answer) = self.read_from_leader(&range, key).await? {
                return Ok(answer);
            }
            // With `needs_disk`, the error names full disks if they are why there is no leader.
            self.nodes.pause_before_retry(&range, /* needs_disk */ true, deadline).await?;
        }
    }

    /// Reads from a replica that has applied `applied`. `None` proves nothing, since a replica may
    /// lack a new link. Unless `until_found`, the first replica that answers ends the search.
    pub async fn read_from_replicas(
        &self,
        range: &Group,
        key: &Key,
        applied: Index,
        until_found: bool,
    ) -> Result<Option<Record>, UnavailableReason> {
        let mut all_busy = true;
        for node in range.replicas_from_leader() {
            let read = Read { range: range.id, key: key.clone(), from: ReadFrom::Applied(applied) };
            match self.reads.read(node, read).await {
                Ok(record) if record.is_some() || !until_found => return Ok(record),
                Err(RpcError::NotOwned) => {
                    self.cluster().suspect_split(range, key.position());
                    all_busy = false;
                }
                reply => all_busy &= reply == Err(RpcError::Busy),
            }
        }
        if all_busy { Err(UnavailableReason::Overloaded) } else { Ok(None) }
    }

    /// Makes one round of attempts to read from the leader. Returns `None` if it found no leader,
    /// and `Some(None)` if the leader says that the key has no record.
    pub async fn read_from_leader(
        &self,
        range: &Group,
        key: &Key,
    ) -> Result<Option<Option<Record>>, UnavailableReason> {
        for _ in 0..range.replica_count() {
            let node = range.leader();
            let read = Read { range: range.id, key: key.clone(), from: ReadFrom::Leader };
            let error = match self.reads.read(node, read).await {
                Ok(answer) => return Ok(Some(answer)),
                Err(RpcError::Busy) => return Err(UnavailableReason::Overloaded),
                Err(RpcError::NotOwned) => {
                    self.cluster().suspect_split(range, key.position());
                    break;
                }
                Err(error) => error,
            };
            self.cluster().guess_next_leader(range, node, Some(error));
        }
        Ok(None)
    }
}

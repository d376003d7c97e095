//! One thread's client of the cluster: reads, writes, scans and statistics, as calls to nodes.
//!
//! Each call finds its range's leader, follows elections and splits, and ends at its deadline.
//! Nothing here is cached, and nothing here checks permissions.

mod gather;
mod history;
mod read;
mod read_batcher;
mod stats;
mod write;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use read_batcher::ReadBatcher;
use terse_model::{Code, DomainId, Key, MonotonicTime, RequestId, Shape};
use write::WriteQueue;
pub(crate) use write::Written;

use super::{Cluster, NoId, NodeConnections, id_blocks::LocalCodes};

/// How long a read waits for a leader: enough for two elections.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// The limit on one operation with all its retries: twice an election and the lease wait after it.
pub(crate) const OPERATION_TIMEOUT: Duration = Duration::from_secs(7);

/// A thread's client of one [`Cluster`]. It makes progress only while [`Self::run`] is polled.
pub(crate) struct ClusterClient {
    pub nodes: NodeConnections,
    reads: ReadBatcher,
    writes: WriteQueue,
    codes: LocalCodes,
    /// Request IDs count up from a random start, so they are unique and still compress on disk.
    last_request: AtomicU64,
}

impl ClusterClient {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        // Leaders push changes only to the control thread, which holds the leases.
        let nodes = NodeConnections::new(cluster, |_, _, _| ());
        Self {
            nodes,
            reads: ReadBatcher::default(),
            writes: WriteQueue::default(),
            codes: LocalCodes::default(),
            last_request: AtomicU64::new(rand::random()),
        }
    }

    /// Keeps the connections open and sends the batched reads and writes. It never returns.
    pub async fn run(&self) {
        tokio::join!(self.reads.send(&self.nodes), self.send_writes(), self.nodes.run_dialer());
    }

    pub fn cluster(&self) -> &Cluster {
        &self.nodes.cluster
    }

    pub fn next_request(&self) -> RequestId {
        self.next_requests(1)
    }

    /// Returns the first of `count` consecutive request IDs.
    pub fn next_requests(&self, count: u64) -> RequestId {
        RequestId(self.last_request.fetch_add(count, Relaxed))
    }

    /// Returns a code that has never been issued, and that nothing else will issue.
    pub async fn take_code(
        &self,
        shape: Shape,
        domain: DomainId,
        deadline: MonotonicTime,
    ) -> Result<Code, NoId> {
        self.cluster().blocks.take(self.cluster(), &self.codes, shape, domain, deadline).await
    }

    /// Takes back an unused code, so that a request whose link already exists does not waste one.
    pub fn put_back_code(&self, shape: Shape, key: &Key) {
        self.cluster().blocks.put_back(self.cluster(), shape, key);
    }
}

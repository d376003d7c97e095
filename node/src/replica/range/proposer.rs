//! Group commit: the writes that arrive while one log entry is in flight form the next entry.

use std::{sync::Arc, thread, time::Duration};

use terse_admin::wall_clock;
use terse_protocol::{Op, Outcome, Write, changelog::HybridTime, message::RpcError};
use terse_raft::Term;
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    time::timeout,
};

use super::{
    commands::{Command, TimedWrite},
    machine::Machine,
};
use crate::replica::Replica;

/// An entry takes no more calls once it has this size, so that it never keeps heartbeats waiting
/// for long.
const ENTRY_BYTES: usize = 512 << 10;

/// The number of calls that may wait for one range. Further calls are refused with `Busy`.
/// `RouterService` bounds their bytes.
const MAX_WAITING: usize = 8192;

/// A range waits this long for a permit and then goes ahead, so a stuck one cannot block others.
const PERMIT_TIMEOUT: Duration = Duration::from_millis(40);

/// This semaphore limits how many of a node's ranges have an entry in flight: one per two cores. An
/// entry costs far more than a write in it, so a busy node does best with few, full entries.
#[derive(Clone)]
pub(crate) struct ProposalPermits(Arc<Semaphore>);

impl Default for ProposalPermits {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get());
        Self(Arc::new(Semaphore::new(cores.div_ceil(2))))
    }
}

type Applied = Result<(Term, Vec<Outcome>), RpcError>;

struct Job {
    ops: Vec<Op>,
    close: HybridTime,
    reply: oneshot::Sender<Applied>,
}

/// The queue of the task that batches one range's writes. The task ends once the queue is dropped
/// and empty.
pub(super) struct Proposer(mpsc::Sender<Job>);

impl Proposer {
    pub fn start(replica: Replica, machine: Arc<Machine>, permits: ProposalPermits) -> Self {
        let (queue, jobs) = mpsc::channel(MAX_WAITING);
        tokio::spawn(run(replica, machine, permits, jobs));
        Self(queue)
    }

    /// Applies `ops`, after the range's clock has reached `close`.
    pub async fn propose(&self, ops: Vec<Op>, close: HybridTime) -> Applied {
        let (reply, applied) = oneshot::channel();
        self.0.try_send(Job { ops, close, reply }).map_err(|_| RpcError::Busy)?;
        applied.await.unwrap_or(Err(RpcError::Unknown))
    }
}

async fn run(
    replica: Replica,
    machine: Arc<Machine>,
    permits: ProposalPermits,
    mut jobs: mpsc::Receiver<Job>,
) {
    while let Some(first) = jobs.recv().await {
        let _permit = timeout(PERMIT_TIMEOUT, permits.0.acquire()).await;
        let (mut ops, mut callers, mut bytes) = (Vec::new(), Vec::new(), 0);
        let (mut next, mut close) = (Some(first), HybridTime::default());
        while let Some(job) = next {
            bytes += job.ops.iter().map(Op::approximate_bytes).sum::<usize>();
            callers.push((job.ops.len(), job.reply));
            ops.extend(job.ops);
            close = close.max(job.close);
            next = if bytes < ENTRY_BYTES { jobs.try_recv().ok() } else { None };
        }
        let applied = replica.propose::<Vec<Outcome>>(command(&machine, ops, close)).await;
        let mut applied = applied.map(|(term, outcomes)| (term, outcomes.into_iter()));
        for (count, caller) in callers {
            let share = match &mut applied {
                Ok((term, outcomes)) => Ok((*term, outcomes.take(count).collect())),
                Err(error) => Err(*error),
            };
            caller.send(share).ok();
        }
    }
}

/// An author or a time to close shows that the cluster's version is 2, as does a running clock.
fn command(machine: &Machine, ops: Vec<Op>, close: HybridTime) -> Command {
    let has_author = |op: &Op| matches!(op, Op::Write(Write { author: Some(_), .. }));
    let is_timed = machine.summary().clock.is_started()
        || close >= HybridTime::START
        || ops.iter().any(has_author);
    if is_timed {
        Command::TimedWrite(TimedWrite { now: wall_clock(), close, ops })
    } else {
        Command::Write(ops)
    }
}

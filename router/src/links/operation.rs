//! The reads and writes of one operation on links, which share its deadline.
//!
//! Each link of a batch is handled by plain sequential code. The cluster client groups the writes
//! of all those futures, and of other requests, into few calls.

use terse_model::{Key, MonotonicTime, RequestId, Version};
use terse_protocol::{Action, Author, AuxId, AuxRecord, CompareAndSwap, Op, Record, Write};

use super::{Links, ServiceError};
use crate::{
    clock,
    cluster::{OPERATION_TIMEOUT, Unavailable, UnavailableReason, Written},
};

/// One operation, such as a create, an edit or a whole batch.
pub(super) struct Operation<'a> {
    pub links: &'a Links,
    pub deadline: MonotonicTime,
    author: Option<Author>,
    is_batch: bool,
}

impl<'a> Operation<'a> {
    pub fn new(links: &'a Links, author: Author) -> Self {
        Self { author: links.keeps_history().then_some(author), ..Self::without_author(links) }
    }

    /// Begins an operation on many links, whose reads wait for those of other such operations.
    pub fn for_batch(links: &'a Links, author: Author) -> Self {
        Self { is_batch: true, ..Self::new(links, author) }
    }

    /// Begins an operation that writes no version of a link.
    pub fn without_author(links: &'a Links) -> Self {
        Self { links, deadline: clock::now() + OPERATION_TIMEOUT, author: None, is_batch: false }
    }

    /// Fails after the deadline, which ends a retry loop that keeps losing or waiting.
    pub fn check_time(&self) -> Result<(), UnavailableReason> {
        if clock::now() < self.deadline { Ok(()) } else { Err(UnavailableReason::OutOfTime) }
    }

    pub fn next_request(&self) -> RequestId {
        self.links.client.next_request()
    }

    /// Reads a record. The read is boxed, so that the future of each link of a batch stays small.
    pub async fn read(&self, key: &Key) -> Result<Option<Record>, UnavailableReason> {
        let read = async {
            let _permit =
                if self.is_batch { Some(self.links.batch_reads.acquire().await) } else { None };
            self.links.client.read(key, self.deadline).await
        };
        Box::pin(read).await
    }

    /// Makes one write. The inner error is the record that conflicted with it. This is not an
    /// `async fn`, whose future would have to hold the action.
    pub fn write(
        &self,
        key: &Key,
        request: RequestId,
        action: Action,
        queue_for_scanner: bool,
    ) -> impl Future<Output = Result<Result<Version, Option<Box<Record>>>, Unavailable>> + use<>
    {
        let write =
            Write { author: self.author, key: key.clone(), request, action, queue_for_scanner };
        let written = self.links.client.write(Op::Write(write), self.deadline);
        async {
            match written.await? {
                Written::Done(version) => Ok(Ok(version)),
                Written::Refused(found) => Ok(Err(found)),
                Written::AuxRecord(_) => unreachable!("a write was taken for a swap"),
            }
        }
    }

    /// Returns `error`, which was caused by the link's current record, once every router has seen
    /// that record. A caller that retries may take the error to mean that its change is done.
    pub async fn confirm(&self, key: &Key, error: ServiceError) -> ServiceError {
        let confirmed = self.write(key, self.next_request(), Action::Confirm, false).await;
        confirmed.map_or_else(|failure| failure.cause.into(), |_| error)
    }

    /// Makes a compare-and-swap, and returns the auxiliary record that is stored afterwards.
    pub async fn swap(
        &self,
        id: AuxId,
        expected: Option<RequestId>,
        aux_record: Option<AuxRecord>,
    ) -> Result<Option<AuxRecord>, Unavailable> {
        let swap = CompareAndSwap { id, expected, aux_record };
        match self.links.client.write(Op::CompareAndSwap(swap.into()), self.deadline).await? {
            Written::AuxRecord(current) => Ok(current.map(|aux| *aux)),
            _ => unreachable!("a swap was taken for a write"),
        }
    }
}

//! Answers routers' questions about clicks.

use terse_model::{
    GroupId, Key,
    clicks::{Figures, Inquiry, Subject},
    message::Refusal,
};
use terse_raft::blocking;
use tokio::time::timeout;

use super::{LIST_PATIENCE, Service};
use crate::clicks::read;

/// So many keys fit in a message, however long they are.
const MAX_HOTTEST: u32 = 100_000;

impl Service {
    /// They take turns with lists, so that they never hold up visits.
    pub(super) async fn figures(
        &self,
        range: GroupId,
        inquiry: Inquiry,
    ) -> Result<Figures, Refusal> {
        let _place = self.lists.try_acquire().map_err(|_| Refusal::Busy)?;
        let range = self.member.range(range)?;
        range.read_barrier().await?;
        let _turn =
            timeout(LIST_PATIENCE, self.listers.acquire()).await.map_err(|_| Refusal::Busy)?;
        let (position, kept) =
            (inquiry.subject.position(), self.member.settings.clicks.retention());
        let look = move || {
            range.machine.look(position, |view, held| read::figures(view, held, &inquiry, kept))
        };
        blocking(look).await.map_err(|error| self.fail(error))?
    }

    pub(super) async fn totals(
        &self,
        subjects: Vec<(GroupId, Subject)>,
    ) -> Vec<Result<u64, Refusal>> {
        let (member, count) = (self.member.clone(), subjects.len());
        let total = move |(range, subject): (_, Subject)| match member.range(range) {
            Ok(range) => range
                .machine
                .look(subject.position(), |view, held| read::total(view, held, &subject)),
            Err(refusal) => Ok(Err(refusal)),
        };
        let _turn = self.readers.acquire().await;
        let totals = blocking(move || subjects.into_iter().map(total).collect()).await;
        totals.unwrap_or_else(|error| vec![Err(self.fail(error)); count])
    }

    pub(super) async fn hottest(
        &self,
        range: GroupId,
        limit: u32,
    ) -> Result<Vec<(u64, Key)>, Refusal> {
        let machine = self.member.range(range)?.machine.clone();
        let (first, limit) = (machine.summary().interval.first, limit.min(MAX_HOTTEST) as usize);
        let _turn = self.scanners.acquire().await;
        let look = move || machine.look(first, |view, held| read::hottest(view, held, limit));
        blocking(look).await.map_err(|error| self.fail(error))?
    }
}

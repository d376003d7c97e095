//! Decides whether an owner may get another link: by the owners of its domain, and by its quota.
//! Every path that makes a link, brings one back or transfers one asks here.

use std::time::Duration;

use terse_model::{DomainId, MonotonicTime, OwnerId, Role};
use tokio::time::timeout;

use super::{Caller, Links, ServiceError, operation::Operation};
use crate::{
    clock,
    cluster::{LinkPermit, OPERATION_TIMEOUT, UnavailableReason, Usage},
};

/// An owner's links are counted again after this long, to see those that other routers have made.
const COUNT_FRESH_FOR: Duration = Duration::from_secs(1);

/// After this long a request goes on with the last count, so that one range without a leader does
/// not stop creates in the others.
const RECOUNT_TIMEOUT: Duration = Duration::from_millis(500);

impl Links {
    /// Fails if the domain is reserved for others. Otherwise it returns the owner's quota, if any.
    pub(super) fn limits_for(
        &self,
        caller: Caller<'_>,
        owner: OwnerId,
        domain: DomainId,
    ) -> Result<Option<u64>, ServiceError> {
        let registry = self.cluster().registry.load();
        let is_open = registry.domain(domain).is_none_or(|it| it.settings.is_open_to(owner));
        if !is_open && caller.role != Role::Admin {
            return Err(ServiceError::Forbidden("domain: is reserved for other owners"));
        }
        Ok(registry.owner(owner).and_then(|owner| owner.settings.max_links))
    }
}

impl Operation<'_> {
    /// Admits one more link of `owner`. Keep the permit until the link is written.
    pub async fn admit(
        &self,
        caller: Caller<'_>,
        owner: OwnerId,
        domain: DomainId,
    ) -> Result<Option<LinkPermit>, ServiceError> {
        match self.links.limits_for(caller, owner, domain)? {
            // Boxed, so that the future of each link without a quota stays small.
            Some(max_links) => Box::pin(self.reserve(owner, max_links)).await.map(Some),
            None => Ok(None),
        }
    }

    async fn reserve(&self, owner: OwnerId, max_links: u64) -> Result<LinkPermit, ServiceError> {
        let usage = self.links.cluster().link_usage.of(owner);
        let fresh_since =
            MonotonicTime(clock::now().0.saturating_sub(COUNT_FRESH_FOR.as_nanos() as u64));
        self.count_since(fresh_since, owner, &usage).await;
        if let Some(permit) = usage.reserve(max_links) {
            return Ok(permit);
        }
        // Links may have been deleted, so a refusal needs a count from after this operation began.
        let began = MonotonicTime(self.deadline.0 - OPERATION_TIMEOUT.as_nanos() as u64);
        self.count_since(began, owner, &usage).await;
        if !usage.is_counted() {
            return Err(UnavailableReason::NoLeader.into());
        }
        usage.reserve(max_links).ok_or(ServiceError::OverQuota(max_links))
    }

    /// Returns once a count that began at `since` or later has succeeded or failed.
    async fn count_since(&self, since: MonotonicTime, owner: OwnerId, usage: &Usage) {
        if usage.asked_at() >= since {
            return;
        }
        let _counting = usage.counting.lock().await;
        if usage.asked_at() >= since {
            return;
        }
        let now = clock::now();
        let max_wait = if usage.is_counted() { RECOUNT_TIMEOUT } else { self.deadline.since(now) };
        let count = async {
            timeout(max_wait, self.links.client.link_counts(vec![owner])).await.ok()?.ok()?.pop()
        };
        usage.recount(now, count).await;
    }
}

//! Visitors' abuse reports, and their review by admins.

use futures_util::future::try_join_all;
use terse_api::{FieldError, LinkPatch, NewReport, ReportPage, Verdict};
use terse_model::{DomainId, Key, path::VisitPath};
use terse_protocol::{Cursor, Report};

use super::{Action, LinkRef, Paging, Service, ServiceError, cursor::List, subject::Subject};
use crate::links::StoredLink;

/// The most reports in a page. Each comes with its link, which takes a read and may be large.
const MAX_REPORTS: usize = 100;

impl Service<'_> {
    pub async fn create_report(&self, new: NewReport) -> Result<(), ServiceError> {
        self.authorize(Action::CreateReport)?;
        // The answer tells whether a code exists.
        self.state.shared.limits.may_guess(self.client.into())?;
        self.state.shared.limits.report(self.client)?;
        if new.reason.chars().count() > Report::MAX_REASON_CHARS {
            let cause = format!("is longer than {} characters", Report::MAX_REASON_CHARS);
            return Err(FieldError::new("reason", cause).into());
        }
        let code = new.code.as_deref().unwrap_or_default();
        let key = match &new.short_url {
            Some(url) => self.key_at(url).await?,
            None => self.key_of(LinkRef { domain: new.domain.as_deref(), code }).await?,
        };
        self.audit.begin([Subject::link(self.name(&key))]);
        let outcome = self.links.report(key, &new.reason).await;
        if matches!(outcome, Err(ServiceError::NotFound(_))) {
            self.state.shared.limits.miss(self.client.into())?;
        }
        outcome
    }

    pub async fn list_reports(&self, paging: &Paging) -> Result<ReportPage, ServiceError> {
        self.authorize(Action::ListReports)?;
        let after =
            List::Reports.position(paging.cursor.as_deref(), |bytes| Some(Cursor(bytes)))?;
        let (reports, next) = self.links.reports(after, paging.limit()?.min(MAX_REPORTS)).await?;
        let links = try_join_all(reports.iter().map(|it| self.find_if_any(it.key.clone()))).await?;
        let subjects = links.iter().flatten().map(StoredLink::subject).collect();
        let mut totals = self.totals(subjects).await.into_iter();
        let with_link = |(report, stored): (Report, Option<StoredLink>)| {
            let link = stored.map(|it| self.show(&it, totals.next().flatten()));
            self.describe(|describe| describe.report(report, link))
        };
        let reports = reports.into_iter().zip(links).map(with_link).collect();
        Ok(ReportPage::new(reports, next.map(|Cursor(bytes)| List::Reports.cursor(&bytes))))
    }

    /// Applies a verdict. The link is changed first, so that a failure leaves the report open.
    pub async fn resolve_report(
        &self,
        address: LinkRef<'_>,
        verdict: Verdict,
    ) -> Result<(), ServiceError> {
        self.authorize(Action::ResolveReport)?;
        let (key, caller, links) = (self.key_of(address).await?, self.caller(), &self.links);
        self.audit.begin(Subject::links(verdict.as_str(), vec![self.name(&key)]));
        let edit =
            async |patch| links.edit(caller, key.clone(), (patch, None), None).await.map(drop);
        let block = || edit(LinkPatch { blocked: Some(true), ..LinkPatch::default() });
        let outcome = match verdict {
            Verdict::Dismiss => links.get(caller, key.clone()).await.map(drop),
            Verdict::Block => block().await,
            Verdict::Disable => {
                edit(LinkPatch { disabled: Some(true), ..LinkPatch::default() }).await
            }
            // The link is blocked first, or its owner could create it again.
            Verdict::Delete => match block().await {
                Ok(()) => {
                    let deleted = links.delete(caller, key.clone(), None).await;
                    deleted.map_err(ServiceError::after_a_change)
                }
                failed => failed,
            },
        };
        match outcome {
            Ok(()) | Err(ServiceError::Deleted) => {
                links.dismiss(key).await.map_err(ServiceError::after_a_change)
            }
            failed => failed,
        }
    }

    async fn key_at(&self, short_url: &str) -> Result<Key, ServiceError> {
        let error = || FieldError::new("short_url", "is not a short link of this service");
        let (host, rest) = self.base_url.split(short_url).ok_or_else(error)?;
        let base_host = self.base_url.host();
        let is_default = host == base_host || host.strip_prefix("www.") == Some(base_host);
        let serving = self.with_registry(|it| Some(it.domain_serving(&host, Some(base_host))?.id));
        // Without a base URL, we cannot know by which names visitors reach the default domain.
        let may_be_default = is_default || self.state.shared.settings.base_url.is_none();
        let domain = serving.or(may_be_default.then_some(DomainId::DEFAULT)).ok_or_else(error)?;
        // A reporter has the URL as it was sent to them, perhaps with more path after the code.
        let candidates = VisitPath::parse(&rest).candidates;
        let (shortest, longer) = candidates.split_last().ok_or_else(error)?;
        for candidate in longer {
            let key = self.key_on(domain, candidate.code.clone()).await?;
            if self.links.look_up(&key, false, false).await?.0.is_some() {
                return Ok(key);
            }
        }
        self.key_on(domain, shortest.code.clone()).await
    }
}

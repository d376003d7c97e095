//! Imports and exports.

use reqwest::Method;
use terse_api::{ExportPage, ImportResults};

use crate::create::{Batch, is_transient};
use crate::retry::{Attempts, Repeat};
use crate::{Client, Error, ImportOptions, ImportResult, LinkQuery, Pages, PortableLink};

impl Client {
    /// Imports up to [`MAX_BATCH`](crate::MAX_BATCH) links. Each is taken or refused on its own,
    /// and the results are in their order.
    ///
    /// If the cluster cannot store some of them in time, the whole call fails, and can be repeated.
    /// A link created by an attempt that got no response is then reported as unchanged.
    pub async fn import(
        &self,
        links: &[PortableLink],
        options: ImportOptions,
    ) -> Result<Vec<ImportResult>, Error> {
        let repeat = if options.dry_run { Repeat::Read } else { Repeat::Idempotent };
        let mut attempts = Attempts::new(&self.retry, repeat);
        let (mut results, mut pending) = (vec![None; links.len()], Vec::from_iter(0..links.len()));
        loop {
            let body = Batch { links: &Vec::from_iter(pending.iter().map(|index| &links[*index])) };
            let request = self.api(Method::POST, &["import"])?.query(&options).json(&body);
            let response = attempts.send(&request).await?;
            let ImportResults { results: given, .. } = response.json()?;
            if given.len() != pending.len() {
                return Err(Error::bad_answer(response.status, "it lacks a result for each link"));
            }
            let mut failure = None;
            for (index, result) in pending.iter().zip(given) {
                match result {
                    ImportResult::Error(problem) if is_transient(&problem) => {
                        failure = Some(problem)
                    }
                    settled => results[*index] = Some(settled),
                }
            }
            let Some(failure) = failure else { return Ok(results.into_iter().flatten().collect()) };
            pending.retain(|index| results[*index].is_none());
            let error = Error::of(failure, None);
            attempts.outcome_unknown |= !options.dry_run;
            if !attempts.pause_after(&error, None).await {
                return Err(attempts.final_error(error));
            }
        }
    }

    /// Like [`links`](Client::links), but with every stored field. Only an admin gets password
    /// hashes.
    pub fn export(&self, query: &LinkQuery) -> Pages<PortableLink> {
        Pages::of_query(self, &["export"], query, |response| {
            response.json().map(|ExportPage { links, next, .. }| (links, next))
        })
    }
}

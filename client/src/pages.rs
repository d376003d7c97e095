//! Pagination by cursor.

use std::collections::VecDeque;

use reqwest::Method;
use serde::Serialize;
use serde_json::{Map, Value, json};
use terse_api::UndoOperation;

use crate::response::Response;
use crate::retry::Repeat;
use crate::{Bulk, BulkStep, Client, Error, MAX_PAGE, OperationId, UndoStep};

/// Reads a page's items, and the cursor of the next.
type Reader<T> = fn(&Response) -> Result<(Vec<T>, Option<String>), Error>;

/// `Pages` is a list that is fetched one page at a time as it is read. After an error, reading
/// again continues from the same place.
#[derive(Debug)]
#[must_use = "nothing is sent until it is read"]
pub struct Pages<T> {
    client: Client,
    source: Source,
    read: Reader<T>,
    page_size: usize,
    cursor: Option<String>,
    is_exhausted: bool,
    /// The items that [`Pages::next`] has fetched and not yet returned.
    rest: VecDeque<T>,
}

/// A `Source` is the request that fetches each page.
#[derive(Debug)]
enum Source {
    /// A path, and the query without its `limit` and `cursor`.
    List(Vec<String>, Map<String, Value>),
    Steps(Bulk),
    Undo(OperationId),
}

impl Pages<BulkStep> {
    pub(crate) fn of_steps(client: &Client, bulk: &Bulk) -> Pages<BulkStep> {
        let read: Reader<BulkStep> =
            |response| response.json().map(|step: BulkStep| (vec![step.clone()], step.next));
        Pages::new(client, Source::Steps(bulk.clone()), read).resume(bulk.cursor.clone())
    }
}

impl Pages<UndoStep> {
    pub(crate) fn of_undo(client: &Client, operation: OperationId) -> Pages<UndoStep> {
        let read: Reader<UndoStep> =
            |response| response.json().map(|step: UndoStep| (vec![step.clone()], step.next));
        Pages::new(client, Source::Undo(operation), read)
    }
}

impl<T> Pages<T> {
    pub(crate) fn of(client: &Client, route: &'static str, read: Reader<T>) -> Pages<T> {
        Pages::of_query(client, &[route], &Map::new(), read)
    }

    /// The `limit` of `query` is the size of a page, and its `cursor` is where to begin.
    pub(crate) fn of_query(
        client: &Client,
        path: &[&str],
        query: &impl Serialize,
        read: Reader<T>,
    ) -> Pages<T> {
        let Value::Object(mut query) = json!(query) else { unreachable!("a query is a struct") };
        let limit = query.remove("limit").and_then(|it| it.as_u64()?.try_into().ok());
        let cursor = query.remove("cursor").and_then(|it| it.as_str().map(String::from));
        query.retain(|_, value| !value.is_null());
        let source = Source::List(path.iter().map(ToString::to_string).collect(), query);
        Pages::new(client, source, read).resume(cursor).page_size(limit.unwrap_or(MAX_PAGE))
    }

    fn new(client: &Client, source: Source, read: Reader<T>) -> Pages<T> {
        let (client, rest) = (client.clone(), VecDeque::new());
        Pages { client, source, read, page_size: MAX_PAGE, cursor: None, is_exhausted: false, rest }
    }

    /// Asks for this many items at a time, from 1 to [`MAX_PAGE`], which is the default. The router
    /// alone sizes the steps of a bulk change.
    pub fn page_size(self, page_size: usize) -> Pages<T> {
        Pages { page_size: page_size.clamp(1, MAX_PAGE), ..self }
    }

    /// Begins at a [`cursor`](Pages::cursor) of this list from any router, or else at its start.
    pub fn resume(self, cursor: Option<String>) -> Pages<T> {
        Pages { cursor, is_exhausted: false, rest: VecDeque::new(), ..self }
    }

    /// Returns the cursor of the first page that has not been fetched, or `None` at the start and
    /// end.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    /// Returns the next item, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<T>, Error> {
        while self.rest.is_empty() {
            let Some(page) = self.next_page().await? else { return Ok(None) };
            self.rest = page.into();
        }
        Ok(self.rest.pop_front())
    }

    /// Returns the next page, or `None` at the end. A page may be short or empty without being the
    /// last.
    pub async fn next_page(&mut self) -> Result<Option<Vec<T>>, Error> {
        if !self.rest.is_empty() {
            return Ok(Some(std::mem::take(&mut self.rest).into()));
        }
        if self.is_exhausted {
            return Ok(None);
        }
        let response = self.fetch().await?;
        let (items, next) = (self.read)(&response)?;
        if next.is_some() && next == self.cursor {
            return Err(Error::bad_answer(response.status, "its cursor does not advance"));
        }
        (self.is_exhausted, self.cursor) = (next.is_none(), next);
        Ok(Some(items))
    }

    /// Collects all remaining items in memory.
    pub async fn all(mut self) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while let Some(page) = self.next_page().await? {
            items.extend(page);
        }
        Ok(items)
    }

    async fn fetch(&mut self) -> Result<Response, Error> {
        let (client, cursor) = (&self.client, self.cursor.clone());
        match &mut self.source {
            Source::List(path, query) => {
                let path = Vec::from_iter(path.iter().map(String::as_str));
                let request = client.api(Method::GET, &path)?.query(query);
                let request =
                    request.query(&[("limit", self.page_size)]).query(&[("cursor", cursor)]);
                client.send(request, Repeat::Read).await
            }
            Source::Undo(operation) => {
                let request =
                    client.api(Method::POST, &["operations", &operation.to_string(), "undo"])?;
                client.send(request.json(&UndoOperation { cursor }), Repeat::Idempotent).await
            }
            Source::Steps(bulk) => {
                // The ID comes first, so that a first step whose response is lost has it too.
                if cursor.is_none() && bulk.operation.is_none() && !bulk.dry_run {
                    bulk.operation = client.begin_operation().await?;
                }
                let bulk = Bulk { cursor, ..bulk.clone() };
                client
                    .send(client.api(Method::POST, &["bulk"])?.json(&bulk), Repeat::Idempotent)
                    .await
            }
        }
    }
}

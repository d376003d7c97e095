//! Downloads links as a file, a page at a time.

use std::{io, sync::Arc};

use axum::{body::Body, response::IntoResponse};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{StatusCode, header};
use terse_api::{LinkQuery, MAX_PAGE};
use terse_model::OwnerId;
use terse_sheets::{Export, Format};

use super::{Answer, list, request::SignedInRequest};
use crate::{
    http::{Worker, pages, problem::Problem},
    request::ClientAddress,
    service::{Action, Audit, Credentials, Requester, ServiceError},
};

struct Download {
    worker: Arc<Worker>,
    key: String,
    owner: OwnerId,
    client: ClientAddress,
    host: String,
    format: Format,
    query: LinkQuery,
}

impl Download {
    /// Returns the next part, and the rest of the download. Each part checks the key again.
    async fn part(mut self) -> Result<(Bytes, Option<Self>), Problem> {
        let credentials = Credentials::Key(&self.key);
        let sender = Requester { credentials, client: self.client, host: &self.host };
        let service =
            self.worker.service.authenticate(Action::ReadMe, sender, Audit::default()).await?;
        if service.owner() != self.owner {
            return Err(ServiceError::conflict("you have switched to another owner").into());
        }
        let permit = self.worker.memory.for_page(&service, MAX_PAGE).await?;
        let page = service.export_links(self.query.clone()).await?;
        let mut bytes = Vec::new();
        let mut write = || {
            let mut export = match self.query.cursor {
                None => Export::new(self.format, &mut bytes)?,
                Some(_) => Export::continued(self.format, &mut bytes),
            };
            page.links.iter().try_for_each(|link| export.write(link))?;
            export.flush()
        };
        write().expect("writing to memory cannot fail");
        let bytes = self.worker.memory.for_call(&service)?.keep_for(bytes)?;
        drop((permit, service));
        self.query.cursor = page.next;
        Ok((bytes, self.query.cursor.is_some().then_some(self)))
    }
}

/// A failure after the first part breaks the connection, so that no browser keeps half a file.
pub(super) async fn download(call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::ExportLinks)?;
    let (format, kind, name) = match call.query().get("format") {
        "jsonl" => (Format::JsonLines, "application/jsonl", "attachment; filename=\"links.jsonl\""),
        _ => (Format::Csv, "text/csv; charset=utf-8", "attachment; filename=\"links.csv\""),
    };
    let request = call.request;
    let download = Download {
        worker: request.worker.clone(),
        key: request.key()?,
        owner: call.service.owner(),
        client: request.client,
        host: request.host().to_owned(),
        format,
        query: LinkQuery { limit: Some(MAX_PAGE), ..list::selection(call.query()) },
    };
    let (first, rest) = download.part().await?;
    let rest = stream::try_unfold(rest, async |rest: Option<Download>| {
        let Some(download) = rest else { return Ok(None) };
        download.part().await.map(Some).map_err(|it| io::Error::other(it.detail()))
    });
    let body = Body::from_stream(stream::iter([Ok(first)]).chain(rest));
    let headers =
        [(header::CONTENT_DISPOSITION, name), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, pages::respond(StatusCode::OK, kind, body)).into_response())
}

//! The console's import page, which previews an import and then runs it.
//!
//! A router keeps nothing between the two steps, so the page's script sends the files twice, as the
//! whole body. They are read in memory, on a blocking thread, by the same code as `terse import`.

mod report;
mod upload;

use std::{str::FromStr, sync::Arc, time::Duration};

use askama::Template;
use axum::body::Body;
use terse_api::{DEFAULT_DOMAIN, Domain, FieldError, ImportOptions};
use terse_sheets::{AcceptedRisks, Error, ImportError, ImportTarget, ReadOptions, RunError};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use self::{report::Report, upload::Upload};
use super::{
    Answer,
    form::{self, Form},
    layout::Layout,
    request::SignedInRequest,
    show,
};
use crate::{
    http::{body, memory::Overloaded, problem::Problem},
    service::{Action, ServiceError},
};

/// These limits keep an import within seconds. A larger one needs `terse import`, which streams.
const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_FILES: usize = 100;
const MAX_ROWS: u64 = 50_000;
const READING_TIMEOUT: Duration = Duration::from_secs(15);

/// Allows one import at a time in the process, since each may take several times its files' size.
static IMPORT_PERMIT: Semaphore = Semaphore::const_new(1);
const PERMIT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Template)]
#[template(path = "console/import.html")]
struct Page<'a> {
    layout: &'a Layout,
    form: &'a Form,
    domains: Vec<Domain>,
    report: Option<Report>,
}

impl Page<'_> {
    fn needs_options(&self) -> bool {
        let options = ["date_order", "map", "separator", "encoding", "sheet", "overwrite"];
        options.iter().any(|name| self.form.is_used(name))
            || self.form.filled("domain").is_some_and(|host| host != DEFAULT_DOMAIN)
    }
}

pub(super) fn page(call: SignedInRequest<'_>) -> Answer {
    call.service.authorize(Action::ImportLinks)?;
    let domains = call.service.offered_domains(true)?;
    call.show(&Page { layout: &call.layout, form: &call.form, domains, report: None })
}

/// Previews or runs an import. The files are the body, and the options are in the query.
pub(super) async fn submit(mut call: SignedInRequest<'_>, body: Body) -> Answer {
    call.service.authorize(Action::ImportLinks)?;
    let (bytes, _reservation) =
        body::read(body, MAX_FILE_BYTES, call.memory().for_call(&call.service)).await?;
    call.form = Form::parse(call.request.head.uri.query().unwrap_or_default().as_bytes());
    // An error is shown only beside a field that the form has, and browsers omit unticked boxes.
    for field in ["file", "partial", "assume_plain"] {
        call.form.add(field, "");
    }
    let domains = call.service.offered_domains(true)?;
    let (report, stop) = match run(&call, bytes).await {
        Ok((report, stop)) => (Some(report), stop),
        Err(problem) => {
            call.form.refuse(problem);
            (None, None)
        }
    };
    let page = call.show(&Page { layout: &call.layout, form: &call.form, domains, report })?;
    Ok(match stop {
        Some(problem) => problem.mark(page),
        None => page,
    })
}

/// Returns the report, and the error that stopped the import part of the way, if any.
async fn run(
    call: &SignedInRequest<'_>,
    bytes: Vec<u8>,
) -> Result<(Report, Option<Problem>), Problem> {
    let query = call.query();
    call.check_owner_of(query)?;
    let (overwrite, dry_run) = (query.has("overwrite"), !query.has("commit"));
    let has_operation = !dry_run && call.service.keeps_history();
    let options = ImportOptions {
        overwrite,
        force: overwrite && query.has("force"),
        operation: has_operation.then(|| call.service.create_operation()).transpose()?,
        dry_run,
        ..ImportOptions::default()
    };
    let import_target = ImportTarget::new(&call.service.all_domains()?, query.filled("domain"));
    let mut import_target = import_target
        .ok_or_else(|| FieldError::new("domain", "is not one of this cluster's domains"))?;
    import_target.reads_owners = call.layout.is_admin();
    let read_options = read_options(query)?;
    let accepted =
        AcceptedRisks { partial: query.has("partial"), plain: query.has("assume_plain") };
    let upload = Upload::new(bytes, query, MAX_FILES)?;

    let permit = timeout(PERMIT_TIMEOUT, IMPORT_PERMIT.acquire()).await;
    // The thread holds the permit too, since it continues if the caller disconnects.
    let permit = Arc::new(permit.ok().and_then(Result::ok).ok_or(Overloaded)?);
    let held = permit.clone();
    let import = spawn_blocking(move || {
        let _permit = held;
        upload.read(read_options, import_target, accepted)
    });
    let import = import.await.expect("reading does not panic").map_err(field_error)?;

    let send = |links: Vec<_>| async move {
        call.service.reauthenticate().await?;
        let links = links.into_iter().map(Ok).collect();
        let (results, _) = call.service.import_links(links, options).await?;
        let results = results.into_iter().map(|it| it.map_err(|error| error.to_string()));
        Ok::<_, ServiceError>(results.collect())
    };
    let mut report = Report::new(&import, options.dry_run);
    let add = |_: &_, file, rows| report.add(&import, file, rows);
    let (tally, outcome) = import.run(1, permit.clone(), send, add).await;
    (report.tally, report.operation) = (tally, options.operation);
    match outcome {
        Ok(()) => Ok((report, None)),
        Err(RunError::Read(error)) => Err(field_error(error).into()),
        Err(RunError::Send(error)) if options.dry_run => Err(error.into()),
        Err(RunError::Send(error)) => Ok((report.cut_short(&error), Some(error.into()))),
    }
}

fn read_options(query: &Form) -> Result<ReadOptions, FieldError> {
    fn parse<T: FromStr<Err: ToString>>(name: &str, text: &str) -> Result<T, FieldError> {
        text.parse().map_err(|cause: T::Err| {
            FieldError::new(name, format!("is not understood: {}", cause.to_string()))
        })
    }
    let map = form::lines(query.get("map"));
    Ok(ReadOptions {
        map: map.map(|line| parse("map", line)).collect::<Result<_, _>>()?,
        separator: query.filled("separator").map(|it| parse("separator", it)).transpose()?,
        charset: query.filled("encoding").map(|it| parse("encoding", it)).transpose()?,
        date_order: query.filled("date_order").map(|it| parse("date_order", it)).transpose()?,
        sheet: query.owned("sheet"),
        max_rows: Some(MAX_ROWS),
        timeout: Some(READING_TIMEOUT),
        ..ReadOptions::default()
    })
}

/// Attaches an error to the form field with which the user can resolve it.
fn field_error(error: ImportError) -> FieldError {
    let cause = error.to_string();
    let asks = |field, cause: String| FieldError::new(field, format!("needs your answer: {cause}"));
    let refuses = |cause: String| FieldError::new("file", format!("cannot be imported: {cause}"));
    match error {
        ImportError::Incomplete { .. } => {
            let advice = "Choose all the pages at once, use terse import --from, or tick this box";
            asks("partial", format!("{cause}. {advice}"))
        }
        ImportError::HiddenRestrictions { product, .. } => {
            let from = product.to_string().to_lowercase();
            let advice =
                format!("Use terse import --from {from}, or tick this box if no link has any");
            asks("assume_plain", format!("{cause}. {advice}"))
        }
        ImportError::File { error, .. } => match error {
            Error::TooManyRows(_) => {
                let most = show::count(MAX_ROWS);
                let cause = format!("has over {most} rows or links; split it, or use terse import");
                FieldError::new("file", cause)
            }
            Error::Io(_)
            | Error::Unreadable(_)
            | Error::NoLinks
            | Error::EmptyList(_)
            | Error::OnlyHeader => refuses(cause),
            Error::NotText => {
                let advice = "Save it as UTF-8, or give utf-16le or utf-16be as its encoding";
                refuses(format!("{cause}. {advice}"))
            }
            Error::Columns(_) => asks("map", cause),
            Error::DateOrder(_) => asks("date_order", cause),
            Error::Separator { .. } => asks("separator", cause),
            Error::Sheet(_) => asks("sheet", cause),
        },
    }
}

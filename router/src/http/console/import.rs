//! Imports a file, after a look at what that would do.
//!
//! A router keeps nothing between the two, so the script sends the file twice, as the whole body.
//! It is read in memory, on a thread of its own, and by the same code as `terse import`.

mod report;

use std::{ops::ControlFlow, str::FromStr, sync::Arc, time::Duration};

use askama::Template;
use axum::body::Body;
use terse_model::api::{DEFAULT_DOMAIN, Domain, FieldError, ImportOptions};
use terse_sheets::{Entry, Error, Input, Landing, Reading, Sheet, Survey};
use tokio::{
    sync::{Semaphore, mpsc},
    task::spawn_blocking,
    time::timeout,
};

use self::report::Report;
use super::{Answer, call::Call, form::Form, frame::Frame, show};
use crate::{
    agent::Action,
    http::{body, problem::Problem, room::NoRoom},
};

/// What takes seconds. Anything larger is for `terse import`, which streams.
const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_UNPACKED_BYTES: u64 = 16 << 20;
const MAX_ROWS: u64 = 50_000;
const READING_PATIENCE: Duration = Duration::from_secs(15);

/// The process does one at a time, since each may take all of those bytes several times over.
static TURN: Semaphore = Semaphore::const_new(1);
const TURN_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Template)]
#[template(path = "console/import.html")]
struct Page<'a> {
    frame: &'a Frame,
    form: &'a Form,
    domains: Vec<Domain>,
    report: Option<Report>,
}

impl Page<'_> {
    fn needs_options(&self) -> bool {
        let is_used = |name: &&str| self.form.has(name) || self.form.fault(name).is_some();
        ["date_order", "map", "separator", "encoding", "sheet", "overwrite"].iter().any(is_used)
            || self.form.filled("domain").is_some_and(|host| host != DEFAULT_DOMAIN)
    }
}

pub(super) fn page(call: Call<'_>) -> Answer {
    call.agent.permit(Action::ImportLinks)?;
    call.show(&Page {
        frame: &call.frame,
        form: &call.form,
        domains: call.agent.all_domains()?,
        report: None,
    })
}

/// The options are in the query.
pub(super) async fn submit(call: Call<'_>, body: Body) -> Answer {
    call.agent.permit(Action::ImportLinks)?;
    let (bytes, _room) = body::read(body, MAX_FILE_BYTES, &call.rooms().calls).await?;
    let mut form = Form::parse(call.asked.head.uri.query().unwrap_or_default().as_bytes());
    form.add("file", "");
    let domains = call.agent.all_domains()?;
    let (report, stop) = match run(&call, &domains, bytes).await {
        Ok((report, stop)) => (Some(report), stop),
        Err(problem) => {
            form.refuse(problem);
            (None, None)
        }
    };
    let page = call.show_form(&Page { frame: &call.frame, form: &form, domains, report }, &form)?;
    Ok(match stop {
        Some(problem) => problem.mark(page),
        None => page,
    })
}

/// With the report comes what stopped it part of the way, if anything did.
async fn run(
    call: &Call<'_>,
    domains: &[Domain],
    bytes: Vec<u8>,
) -> Result<(Report, Option<Problem>), Problem> {
    let query = call.query();
    let options = ImportOptions {
        overwrite: query.has("overwrite"),
        dry_run: !query.has("commit"),
        ..ImportOptions::default()
    };
    let landing = Landing::new(domains, query.filled("domain"));
    let mut landing = landing.ok_or_else(|| FieldError::new("domain", "is not one of ours"))?;
    landing.reads_owners = call.frame.is_admin();
    let reading = reading(query)?;

    let turn =
        timeout(TURN_PATIENCE, TURN.acquire()).await.ok().and_then(Result::ok).ok_or(NoRoom)?;
    // The thread keeps the turn too, since it goes on if the caller hangs up.
    let turn = Arc::new(turn);
    let held = turn.clone();
    let survey = spawn_blocking(move || {
        let _turn = held;
        Survey::of(Sheet::open(Input::hold(bytes, MAX_UNPACKED_BYTES)?, reading)?, landing, drop)
    });
    let survey = Arc::new(survey.await.expect("reading does not panic").map_err(question)?);
    if survey.rows == 0 {
        return Err(FieldError::new("file", "holds no links, only a header").into());
    }

    let (sender, mut batches) = mpsc::channel::<Vec<Entry>>(1);
    let (source, held) = (survey.clone(), turn.clone());
    let reader = spawn_blocking(move || {
        let _turn = held;
        source.batches(false, |batch| {
            sender.blocking_send(batch).map_or(ControlFlow::Break(()), ControlFlow::Continue)
        })
    });
    let mut report = Report::new(&survey, options.dry_run);
    while let Some(batch) = batches.recv().await {
        let links = Vec::from_iter(batch.iter().flat_map(Entry::links).cloned().map(Ok));
        let sent = async {
            call.agent.readmit().await?;
            if links.is_empty() {
                Ok(Vec::new())
            } else {
                call.agent.import_links(links, options).await
            }
        };
        match sent.await {
            Ok(results) => report.add(&batch, results),
            Err(refusal) if options.dry_run => return Err(refusal.into()),
            Err(refusal) => return Ok((report.cut_short(&refusal), Some(refusal.into()))),
        }
    }
    reader.await.expect("reading does not panic").map_err(question)?;
    Ok((report, None))
}

fn reading(query: &Form) -> Result<Reading, FieldError> {
    fn parse<T: FromStr<Err: ToString>>(name: &str, text: &str) -> Result<T, FieldError> {
        text.parse().map_err(|cause: T::Err| {
            FieldError::new(name, format!("is not understood: {}", cause.to_string()))
        })
    }
    let map = query.get("map").lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(Reading {
        map: map.map(|line| parse("map", line)).collect::<Result<_, _>>()?,
        separator: query.filled("separator").map(|it| parse("separator", it)).transpose()?,
        charset: query.filled("encoding").map(|it| parse("encoding", it)).transpose()?,
        date_order: query.filled("date_order").map(|it| parse("date_order", it)).transpose()?,
        sheet: query.owned("sheet"),
        max_rows: Some(MAX_ROWS),
        patience: Some(READING_PATIENCE),
        ..Reading::default()
    })
}

/// Beside the field that answers it.
fn question(error: Error) -> FieldError {
    let field = match error {
        Error::TooManyRows(_) => {
            return FieldError::new(
                "file",
                format!(
                    "has over {} rows or links; split it, or use terse import",
                    show::count(MAX_ROWS)
                ),
            );
        }
        Error::Io(_) | Error::Unreadable(_) | Error::NoLinks => {
            return FieldError::new("file", format!("cannot be imported: {error}"));
        }
        Error::Columns(_) => "map",
        Error::DateOrder(_) => "date_order",
        Error::Separator { .. } => "separator",
        Error::Sheet(_) => "sheet",
    };
    FieldError::new(field, format!("needs your answer: {error}"))
}

//! `terse import`.
//!
//! It keeps no record of how far it has come. The cluster knows each row again, so a second run
//! simply sends them all.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use terse_client::{ImportOptions, ImportOutcome, ImportResult, MAX_PASSWORDS, Role};
use terse_sheets::{Content, Entry, Field, Landing, Purpose, Survey};

use super::refused::Refused;
use super::{Batches, ReadingArgs};
use crate::output::{self, Meter, Output, count};
use crate::session::{Session, SessionArgs};
use crate::settings::WrongCall;

#[derive(clap::Args)]
pub struct Args {
    /// CSV, TSV, JSON, JSON Lines, xlsx or a list of URLs, gzipped or not; `-` is standard input
    file: PathBuf,

    /// Check every row against the cluster, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Give a link that exists the row's destination and other fields, and bring back a deleted one
    #[arg(long)]
    overwrite: bool,

    /// The short domain of links whose host is not one of ours [default: the default domain]
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,

    /// For admins: the owner of all the links [default: you, or as an export of ours says]
    #[arg(long)]
    owner: Option<String>,

    /// Where refused rows go [default: a new NAME.rejects.csv or .jsonl in the current folder]
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Calls of 1,000 links under way at once. Fewer leave more of the cluster to visits
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=16))]
    parallel: u8,

    #[command(flatten)]
    reading: ReadingArgs,

    #[command(flatten)]
    session: SessionArgs,
}

/// `rows` and `rejected` count rows, and the others links, of which a row may have several.
#[derive(Default, Serialize)]
struct Tally<'a> {
    rows: u64,
    created: u64,
    unchanged: u64,
    overwritten: u64,
    rejected: u64,
    rejects: Option<std::borrow::Cow<'a, str>>,
    dry_run: bool,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let Args { file, dry_run, overwrite, domain, owner, rejects, parallel, reading, session } =
        args;
    let session = session.open()?;
    let landing = landing(&session, domain, owner).await?;
    let survey = Arc::new(reading.open(&file, Purpose::Import)?.survey(landing)?);
    tell_of_moves(&survey);

    let mut refused = Refused::new(&survey.sheet, &file, rejects, dry_run)?;
    let (session, options) =
        (session.patient(), ImportOptions { overwrite, dry_run, ..ImportOptions::default() });
    let batches = Batches::read(Arc::clone(&survey), MAX_PASSWORDS / 2, false);
    let batches = stream::unfold(batches, async |mut it| Some((it.next().await?, it)));
    let sent = batches.map(async |batch| send(&session, batch?, options).await);
    let mut sent = std::pin::pin!(sent.buffered(parallel.into()));

    let (mut tally, mut meter, began) =
        (Tally { dry_run, ..Tally::default() }, Meter::new(), Instant::now());
    while let Some(batch) = sent.next().await {
        let batch = batch.map_err(|error| match (tally.rows, dry_run) {
            (_, true) => error,
            (done, _) => anyhow!(
                "{error}; {done} of {} rows are done, and it is safe to run this again",
                survey.rows
            ),
        })?;
        for (entry, results) in batch {
            if let Some(cause) = tally.add(entry.content, results, &refused) {
                meter.aside(|| refused.add(&entry.row, &cause));
            }
        }
        if tally.rows < survey.rows {
            let (Tally { rows, rejected, .. }, all) = (&tally, survey.rows);
            let (share, rate) = (100 * rows / all, *rows as f64 / began.elapsed().as_secs_f64());
            meter.show(format_args!(
                "{rows} of {all} rows ({share}%), {rate:.0} a second, {rejected} rejected"
            ));
        }
    }
    drop(meter);
    tally.finish(refused.path(), output)
}

async fn landing(
    session: &Session,
    domain: Option<String>,
    owner: Option<String>,
) -> Result<Landing> {
    let me = session.read(session.client.me()).await?;
    let domains = session.read(session.client.domains().all()).await?;
    let mut landing = Landing::new(&domains, domain.as_deref()).ok_or_else(|| {
        let domain = domain.unwrap_or_default();
        WrongCall::new(format!("--domain: {domain} is not one of ours; see `terse domains add`"))
    })?;
    if me.role != Role::Admin && owner.as_ref().is_some_and(|owner| *owner != me.owner) {
        bail!("--owner: only an admin may name another owner");
    }
    (landing.owner, landing.reads_owners) = (owner, me.role == Role::Admin);
    Ok(landing)
}

fn tell_of_moves(Survey { moved, landing, sheet, .. }: &Survey) {
    for (host, links) in moved.iter().rev() {
        let (links, fallback) = (count(*links, "link"), landing.fallback());
        let host = host.as_deref().map_or("Other hosts are".into(), |host| format!("{host} is"));
        output::tell(format_args!(
            "{host} not among our domains, so the {fallback} domain gets {links} from there."
        ));
    }
    let has_owners = sheet.used().iter().any(|(field, _)| *field == Field::Owner);
    if has_owners && !landing.reads_owners {
        output::tell("The links become yours: only an admin's import keeps their owners.");
    }
}

/// Each entry with the results of its links.
async fn send(
    session: &Session,
    mut batch: Vec<Entry>,
    options: ImportOptions,
) -> Result<Vec<(Entry, Vec<ImportResult>)>> {
    let (mut all, mut counts) = (Vec::with_capacity(batch.len()), Vec::with_capacity(batch.len()));
    for entry in &mut batch {
        let before = all.len();
        if let Content::Links { links, .. } = &mut entry.content {
            all.extend(std::mem::take(links));
        }
        counts.push(all.len() - before);
    }
    let mut results = match all.is_empty() {
        true => Vec::new().into_iter(),
        false => session.read(session.client.import(&all, options)).await?.into_iter(),
    };
    Ok(batch
        .into_iter()
        .zip(counts)
        .map(|(entry, count)| (entry, results.by_ref().take(count).collect()))
        .collect())
}

impl<'a> Tally<'a> {
    /// Returns why the row is refused, if it is.
    fn add(
        &mut self,
        content: Content,
        results: Vec<ImportResult>,
        refused: &Refused<'_>,
    ) -> Option<String> {
        let mut cause = None;
        match content {
            Content::Nothing => return None,
            Content::Links { repeated, .. } => match repeated.iter().find(|it| refused.has(**it)) {
                Some(line) => {
                    cause = Some(format!("code: line {line} has it too, and was refused"))
                }
                None => self.unchanged += repeated.len() as u64,
            },
            Content::Fault(fault) => cause = Some(fault),
        }
        for result in results {
            match result {
                ImportResult::Error(problem) => cause = cause.or(Some(problem.detail)),
                ImportResult::Link(link) => match link.outcome {
                    ImportOutcome::Created => self.created += 1,
                    ImportOutcome::Unchanged => self.unchanged += 1,
                    ImportOutcome::Overwritten => self.overwritten += 1,
                },
            }
        }
        self.rows += 1;
        self.rejected += u64::from(cause.is_some());
        cause
    }

    fn finish(mut self, rejects: Option<&'a Path>, output: Output) -> Result<()> {
        self.rejects = rejects.map(Path::to_string_lossy);
        let Tally { rows, created, unchanged, overwritten, rejected, dry_run, .. } = self;
        let (rows, would) = (count(rows, "row"), if dry_run { "Dry run of " } else { "" });
        let text = format!(
            "{would}{rows}: {created} created, {unchanged} there already, {overwritten} overwritten, {rejected} rejected"
        );
        output.result(&self, text)?;
        match (count(rejected, "row"), &self.rejects) {
            _ if rejected == 0 => Ok(()),
            (rows, Some(path)) => bail!("{rows} rejected; mend and import {path}"),
            (rows, None) => bail!("{rows} rejected"),
        }
    }
}

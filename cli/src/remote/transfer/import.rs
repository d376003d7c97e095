//! `terse import`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use serde::Serialize;
use terse_api::Imported;
use terse_client::{ImportOptions, ImportResult, OperationId, PortableLink, Role};
use terse_sheets::{ImportTarget, RowOutcome, RunError, Tally};

use super::ReadArgs;
use super::rejects::RejectedRows;
use super::sources::SourceArgs;
use crate::error::usage;
use crate::output::{self, Output, ProgressLine, count};
use crate::remote::client::{RouterArgs, RouterClient};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: SourceArgs,

    /// Check every row against the cluster, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Replace the fields of existing links with the row's, and restore deleted links
    #[arg(long)]
    overwrite: bool,

    /// Also replace links that were changed after the file was made
    #[arg(long, requires = "overwrite")]
    force: bool,

    /// The short domain for links whose host is not one of the cluster's [default: the default
    /// domain]
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,

    /// For admins: the owner of all the links [default: you, or the owner in a Terse export]
    #[arg(long)]
    owner: Option<String>,

    /// Where to write rejected rows [default: a new NAME.rejects.csv or .jsonl in the current
    /// folder]
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// How many calls of 1,000 links to have in flight; fewer put less load on the cluster
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=16))]
    parallel: u8,

    #[command(flatten)]
    read_options: ReadArgs,

    #[command(flatten)]
    router: RouterArgs,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    tally: Tally,
    rejects: Option<String>,
    /// Files whose columns differ each have a rejects file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    more_rejects: Vec<String>,
    dry_run: bool,
    operation: Option<OperationId>,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let Args { sources, dry_run, overwrite, force, .. } = args;
    let router = args.router.open()?;
    let import_target = import_target(&router, args.domain, args.owner).await?;
    let import = sources.open(args.read_options, import_target, router.retries).await?;
    let all = import.rows();

    let mut rejected_rows = RejectedRows::new(&import, sources.paths(), args.rejects, dry_run)?;
    let router = router.with_long_retries();
    let operation =
        if dry_run { None } else { router.read(router.client.begin_operation()).await? };
    let options =
        ImportOptions { overwrite, force, operation, dry_run, ..ImportOptions::default() };
    let (mut progress_line, began) = (ProgressLine::new(), Instant::now());
    let report = |tally: &Tally, file, outcomes: Vec<RowOutcome>| {
        for RowOutcome { entry, rejection, .. } in outcomes {
            match rejection {
                Some(cause) => progress_line.aside(|| rejected_rows.add(file, &entry.row, &cause)),
                None if entry.losses().is_empty() => {}
                None => progress_line.aside(|| entry.losses().iter().for_each(output::warn)),
            }
        }
        let Tally { rows, rejected, .. } = *tally;
        if rows < all {
            let (share, rate) = (100 * rows / all, rows as f64 / began.elapsed().as_secs_f64());
            progress_line.show(format_args!(
                "{rows} of {all} rows ({share}%), {rate:.0} a second, {rejected} rejected"
            ));
        }
    };
    let send = |links| send(&router, links, options);
    let (tally, outcome) = import.run(args.parallel.into(), (), send, report).await;
    let outcome = outcome.map_err(|error| match error {
        RunError::Read(error) => error.into(),
        RunError::Send(error) => error,
    });
    if let Err(error) = &outcome
        && !dry_run
    {
        output.suggest_undo(operation.filter(|_| tally.rows > 0));
        bail!("{error}; {} of {all} rows are done, and it is safe to run this again", tally.rows);
    }
    outcome?;
    drop(progress_line);
    let mut paths = rejected_rows.paths().into_iter();
    Summary { tally, rejects: paths.next(), more_rejects: paths.collect(), dry_run, operation }
        .finish(output)
}

async fn import_target(
    router: &RouterClient,
    domain: Option<String>,
    owner: Option<String>,
) -> Result<ImportTarget> {
    let me = router.read(router.client.me()).await?;
    let domains = router.read(router.client.domains().all()).await?;
    let mut import_target = ImportTarget::new(&domains, domain.as_deref()).ok_or_else(|| {
        let domain = domain.unwrap_or_default();
        usage!("--domain: {domain} is not one of this cluster's domains; see `terse domains add`")
    })?;
    if me.role != Role::Admin && owner.as_ref().is_some_and(|owner| *owner != me.owner) {
        bail!("--owner: only an admin may name another owner");
    }
    (import_target.owner, import_target.reads_owners) = (owner, me.role == Role::Admin);
    Ok(import_target)
}

async fn send(
    router: &RouterClient,
    links: Vec<PortableLink>,
    options: ImportOptions,
) -> Result<Vec<Result<Imported, String>>> {
    let results = router.read(router.client.import(&links, options)).await?;
    let result = |result| match result {
        ImportResult::Link(link) => Ok(link),
        ImportResult::Error(problem) => Err(problem.detail),
    };
    Ok(results.into_iter().map(result).collect())
}

impl Summary {
    fn finish(self, output: Output) -> Result<()> {
        let Tally { rows, created, unchanged, overwritten, rejected, .. } = self.tally;
        let (rows, would) = (count(rows, "row"), if self.dry_run { "Dry run of " } else { "" });
        let text = format!(
            "{would}{rows}: {created} created, {unchanged} there already, {overwritten} overwritten, {rejected} rejected"
        );
        output.result(&self, text)?;
        output.suggest_undo(self.operation.filter(|_| created + overwritten > 0));
        let paths = Vec::from_iter(self.rejects.into_iter().chain(self.more_rejects));
        match count(rejected, "row") {
            _ if rejected == 0 => Ok(()),
            rows if paths.is_empty() => bail!("{rows} rejected"),
            rows => {
                bail!("{rows} rejected; correct and import {} with the same flags", paths.join(" "))
            }
        }
    }
}

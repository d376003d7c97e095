//! `terse export`.
//!
//! A list gives links newest first, but costs the cluster a lookup for each. A large export
//! therefore reads the links in parts, in the order in which they are stored, and sorts them here.

use std::io;
use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Context, Result};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::json;
use terse_client::{LinkQuery, MAX_PAGE, Pages, PortableLink};
use terse_sheets::{Export, Format, SortedExport};

use super::OutFile;
use super::from_backup::BackupArgs;
use crate::output::{self, Output, ProgressLine, count};
use crate::remote::client::{RouterArgs, RouterClient};
use crate::settings::choice;

/// This many parts are read at once, so that the nodes, the router and this process all have work.
const PARTS: usize = 4;

/// A part's first page has fewer links than this if the export is small, or if it selects only a
/// small share of the cluster's links. A list is then faster, since it passes no other links.
const MIN_FIRST_PAGE: usize = MAX_PAGE / 2;

const INCOMPLETE: &str = "the export is not complete";

/// An export is private, since it may hold password hashes and unpublished links.
const MODE: u32 = 0o600;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The format to write [default: jsonl with --json or for a .jsonl file, or else csv]
    #[arg(long, value_parser = choice([("csv", Format::Csv), ("jsonl", Format::JsonLines)]))]
    format: Option<Format>,

    /// Only this owner's links [default: everybody's for an admin, or else your own]
    #[arg(long)]
    owner: Option<String>,

    /// Only links with this tag
    #[arg(long)]
    tag: Option<String>,

    /// Only links on this short domain, which may be `default` [default: all]
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,

    /// Write each link as it arrives, with no temporary file; a large export then takes longer
    #[arg(long)]
    stream: bool,

    #[command(flatten)]
    backup: BackupArgs,
    #[command(flatten)]
    router: RouterArgs,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let Args { output: path, format, owner, tag, domain, stream, backup, router } = args;
    let extension = path.as_ref().and_then(|it| Some(it.extension()?.to_str()?.to_lowercase()));
    let format = format.unwrap_or(match extension.as_deref() {
        Some("csv") => Format::Csv,
        Some("jsonl" | "ndjson" | "json") => Format::JsonLines,
        _ if output.json => Format::JsonLines,
        _ => Format::Csv,
    });
    let query = LinkQuery { owner, tag, domain, ..LinkQuery::default() };
    let mut tally = Tally { links: 0, locked: 0, progress_line: ProgressLine::new() };
    let (mut file, written);
    if let Some(source) = &backup.from_backup {
        file = OutFile::create(path.as_deref(), MODE)?;
        let mut export = SortedExport::new(format);
        let add = |links: &[PortableLink]| {
            tally.add(links, backup.is_one_link());
            export.add(links).context("cannot sort the export; set TMPDIR")
        };
        backup.read(source, &query, add).await?;
        written = export.finish(&mut file);
    } else {
        let router = router.open()?;
        file = OutFile::create(path.as_deref(), MODE)?;
        let parts = if stream { None } else { begin_parts(&router, &query).await? };
        written = match parts {
            Some(parts) => write_sorted(parts, format, &mut file, &mut tally).await?,
            None => write_listed(&router, &query, format, &mut file, &mut tally).await?,
        };
    }
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        written => written.context("cannot write the export")?,
    }
    let Tally { links, locked, progress_line } = tally;
    drop(progress_line);

    let is_file = !matches!(file, OutFile::Standard);
    file.finish()?;
    if locked > 0 {
        let locked = count(locked, "protected link");
        output::warn(format_args!(
            "the export lacks the passwords of {locked}; only an admin can export those"
        ));
    }
    output::info(format_args!("Exported {}.", count(links, "link")));
    if is_file { output.json_only(&json!({"exported": links})) } else { Ok(()) }
}

/// A `Tally` counts the links that have arrived.
struct Tally {
    links: u64,
    /// The protected links that came without their password's hash.
    locked: u64,
    progress_line: ProgressLine,
}

impl Tally {
    fn add(&mut self, page: &[PortableLink], is_last: bool) {
        let is_locked =
            |it: &&PortableLink| it.protected == Some(true) && it.password_hash.is_none();
        self.locked += page.iter().filter(is_locked).count() as u64;
        self.links += page.len() as u64;
        if !is_last {
            self.progress_line.show(format_args!("{} so far", count(self.links, "link")));
        }
    }
}

/// Returns the pages of all parts as they arrive, or `None` if the links should be listed instead.
async fn begin_parts<'a>(
    router: &'a RouterClient,
    query: &LinkQuery,
) -> Result<Option<impl Stream<Item = Result<Vec<PortableLink>>> + use<'a>>> {
    let part = |nth| router.client.export(query).resume(Some(format!("{nth}/{PARTS}")));
    let mut parts = Vec::from_iter((1..=PARTS).map(part));
    let first_page = match parts[0].next_page().await {
        Ok(Some(page)) if page.len() >= MIN_FIRST_PAGE => page,
        // An older router or cluster refuses the cursor. The list reports any other wrong value.
        Err(error) if error.status() != Some(422) => return Err(router.read_failed(&error)),
        _ => return Ok(None),
    };
    let next = move |mut pages: Pages<PortableLink>| async move {
        anyhow::Ok(router.read(pages.next_page()).await?.map(|page| (page, pages)))
    };
    let rest =
        stream::select_all(parts.into_iter().map(|it| Box::pin(stream::try_unfold(it, next))));
    Ok(Some(stream::iter([Ok(first_page)]).chain(rest)))
}

/// Collects all pages, and then writes them in order. The inner error is that of writing.
async fn write_sorted(
    pages: impl Stream<Item = Result<Vec<PortableLink>>>,
    format: Format,
    file: &mut OutFile,
    tally: &mut Tally,
) -> Result<io::Result<()>> {
    let (mut pages, mut export) = (pin!(pages), SortedExport::new(format));
    while let Some(page) = pages.try_next().await.context(INCOMPLETE)? {
        export.add(&page).context("cannot sort the export; set TMPDIR, or give --stream")?;
        tally.add(&page, false);
    }
    Ok(export.finish(file))
}

/// Writes each page of the list as it arrives. The inner error is that of writing.
async fn write_listed(
    router: &RouterClient,
    query: &LinkQuery,
    format: Format,
    file: &mut OutFile,
    tally: &mut Tally,
) -> Result<io::Result<()>> {
    let mut pages = router.client.export(query);
    // The first page is fetched before the header is written, so a refusal writes nothing.
    let mut page = router.read(pages.next_page()).await?;
    let mut export = Export::new(format, file)?;
    while let Some(links) = page {
        let written =
            links.iter().try_for_each(|it| export.write(it)).and_then(|()| export.flush());
        if written.is_err() {
            return Ok(written);
        }
        tally.add(&links, pages.cursor().is_none());
        page = router.read(pages.next_page()).await.context(INCOMPLETE)?;
    }
    Ok(Ok(()))
}

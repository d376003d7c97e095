//! `terse changes`.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use terse_client::{Change, ChangeQuery, MAX_PAGE};
use terse_table::Columns;
use tokio::time::sleep;

use super::versions::{destination, or_dash};
use crate::output::{self, MAX_COLUMN_WIDTH, Output, or_unknown};
use crate::remote::client::RouterArgs;
use crate::settings::moment;

const POLL_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Begin at this time, such as 2030-01-31T12:00:00Z, or this long ago, such as 2h [default: the
    /// oldest change that is kept]
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,

    /// Go on from the cursor that an earlier run printed, or from `now`
    #[arg(long, allow_hyphen_values = true, conflicts_with = "since")]
    cursor: Option<String>,

    /// Keep printing changes as they are made
    #[arg(long)]
    follow: bool,

    /// Only this owner's links [default: everybody's for an admin, or else your own]
    #[arg(long)]
    owner: Option<String>,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let Args { since, cursor, follow, owner, router } = args;
    let router = router.open()?.with_long_retries();
    let mut query =
        ChangeQuery { since, cursor, owner, limit: Some(MAX_PAGE), ..ChangeQuery::default() };
    let header = ["AT", "ACTION", "SHORT URL", "VERSION", "BY", "OPERATION", "LEADS TO"];
    let (mut header, mut columns) =
        (Some(header.map(String::from)), Columns::new(MAX_COLUMN_WIDTH));
    loop {
        let page = router.read(router.client.changes(&query)).await?;
        if !page.changes.is_empty() {
            let rows = header.take().into_iter().chain(page.changes.iter().map(row));
            if !output.page(&page.changes, || output::table_page(&mut columns, rows))? {
                return Ok(());
            }
        }
        if !page.more && !follow {
            output::info(format_args!("To go on from here, give --cursor {}", page.next));
            return Ok(());
        }
        if !page.more {
            sleep(POLL_EVERY).await;
        }
        (query.since, query.cursor) = (None, Some(page.next));
    }
}

fn row(Change { short_url, version, .. }: &Change) -> [String; 7] {
    [
        output::time(version.at),
        version.action.to_string(),
        short_url.clone(),
        version.version.to_string(),
        or_unknown(version.by.as_ref()),
        or_dash(version.operation.map(String::from).unwrap_or_default()),
        or_dash(destination(version)),
    ]
}

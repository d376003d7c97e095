//! `terse shorten`.

use anyhow::{Result, anyhow, ensure};
use terse_client::{BatchResult, MAX_BATCH, NewLink};
use terse_model::Length;

use super::Expiry;
use super::session::SessionArgs;
use crate::output::{self, Output};
use crate::settings::WrongCall;

/// Enough of a refused URL to know it by.
const QUOTED_CHARS: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// Where the links lead
    #[arg(required = true, value_name = "URL")]
    urls: Vec<String>,

    /// The code to use in place of a generated one
    #[arg(long)]
    alias: Option<String>,

    /// The length of a generated code, from 4 to 10 [default: 7]
    #[arg(long, value_name = "N", value_parser = length, conflicts_with = "alias")]
    length: Option<Length>,

    #[command(flatten)]
    expiry: Expiry,

    /// Make the link disabled, to be enabled later
    #[arg(long)]
    disable: bool,

    #[command(flatten)]
    session: SessionArgs,
}

fn length(text: &str) -> Result<Length> {
    Ok(Length::new(text.parse()?)?)
}

/// Prints a result for each URL, in order. One that is refused does not stop the others.
pub async fn run(args: Args, output: Output) -> Result<()> {
    if args.alias.is_some() && args.urls.len() > 1 {
        return Err(WrongCall::new("--alias names one link, so give one URL").into());
    }
    let session = args.session.open()?;
    let new_link = |url: &String| NewLink {
        url: url.clone(),
        alias: args.alias.clone(),
        length: args.length.map(|length| length.get().into()),
        expires_at: args.expiry.expires_at,
        expires_in: args.expiry.expires_in,
        disabled: args.disable.then_some(true),
        ..NewLink::default()
    };

    let mut failures = 0;
    for urls in args.urls.chunks(MAX_BATCH) {
        let links: Vec<NewLink> = urls.iter().map(new_link).collect();
        let results = session.client.create_batch(&links).await;
        for (url, result) in urls.iter().zip(results.map_err(|error| session.change_failed(error))?)
        {
            match &result {
                BatchResult::Link(link) => output.result(link, &link.short_url)?,
                BatchResult::Error(problem) => {
                    output.json_only(&result)?;
                    let error = anyhow!("{url:.QUOTED_CHARS$}: {problem}");
                    if args.urls.len() == 1 {
                        return Err(error);
                    }
                    output::complain(&error);
                    failures += 1;
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} of {} URLs failed", args.urls.len());
    Ok(())
}

//! `terse list`.

use std::num::NonZeroUsize;

use anyhow::Result;
use terse_client::{Link, LinkQuery, LinkState};

use super::show::state;
use crate::output::{Output, or_unknown};
use crate::remote::client::RouterArgs;
use crate::remote::flags::one_of;

#[derive(clap::Args)]
pub struct Args {
    /// Only links with this tag
    #[arg(long)]
    tag: Option<String>,

    /// Only links with all these words in their code, destination, title or tags
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,

    /// Only this owner's links [default: everybody's for an admin, or else your own]
    #[arg(long)]
    owner: Option<String>,

    /// Only links on this short domain, which may be `default` [default: all]
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,

    /// List the deleted links that can still be brought back, the last deleted first
    #[arg(long, value_parser = one_of::<LinkState>(&["deleted"]))]
    state: Option<LinkState>,

    /// Stop after this many links [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let Args { tag, search, owner, domain, state: wanted, limit, router } = args;
    let router = router.open()?;
    let links = router.client.links(&LinkQuery {
        tag,
        q: search,
        owner,
        domain,
        state: wanted,
        ..LinkQuery::default()
    });
    let header = ["SHORT URL", "STATE", "CREATED", "OWNER", "CLICKS", "TAGS", "LEADS TO", "TITLE"];
    let row = |link: &Link| {
        [
            link.short_url.clone(),
            wanted.map_or(state(link), LinkState::as_str).to_owned(),
            link.created_at.strftime("%F").to_string(),
            link.owner.clone(),
            format!("{:>6}", or_unknown(link.clicks)),
            if link.tags.is_empty() { "-".to_owned() } else { link.tags.join(",") },
            link.url.clone(),
            link.title.clone().unwrap_or_default(),
        ]
    };
    router.list(links, limit, (header, row), output).await
}

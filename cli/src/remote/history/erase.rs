//! `terse erase`: of some links, or of all with a tag or an owner.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use terse_client::{Link, LinkQuery, LinkState};

use crate::output::{self, Output, ProgressLine, count};
use crate::remote::client::{RouterArgs, RouterClient, for_each};
use crate::remote::links::{LinkName, Selection};

/// The links that are erased at once.
const PARALLEL: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Do not ask before erasing all links of a tag or an owner
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let Args { selection: Selection { links, tag, owner, domain }, yes, router } = args;
    let router = router.open()?;
    if !links.is_empty() {
        let one = async |name: &LinkName| {
            let found = name.find(domain.as_deref(), &router).await?;
            router.change(router.client.erase(found.link(), None)).await?;
            let code = &found.code;
            output.result(&json!({"code": code, "erased": true}), format_args!("Erased {code}"))
        };
        return for_each(&links, "links", one).await;
    }
    let live = LinkQuery { tag, owner, domain, ..LinkQuery::default() };
    // Deleted links come last, so that one which is deleted meanwhile is not missed.
    let queries = [live.clone(), LinkQuery { state: Some(LinkState::Deleted), ..live }];
    if !yes {
        let links = count(for_all(&router, &queries, async |_| Ok(())).await?, "link");
        output::info(format_args!("This erases {links} with their history and clicks, for good."));
        output::confirm()?;
    }
    let erase = async |link: Link| match router.client.erase(&link, None).await {
        Err(error) if error.status() != Some(410) => {
            Err(router.change_failed(&error).context("run this again to go on"))
        }
        _ => Ok(()),
    };
    let erased = for_all(&router, &queries, erase).await?;
    output.result(&json!({"erased": erased}), format_args!("Erased {}", count(erased, "link")))
}

/// Does `work` for each link that the queries list, and returns their number.
async fn for_all(
    router: &RouterClient,
    queries: &[LinkQuery],
    work: impl AsyncFn(Link) -> Result<()>,
) -> Result<u64> {
    let (mut links, mut progress_line) = (0, ProgressLine::new());
    for query in queries {
        let mut pages = router.client.links(query);
        while let Some(page) = router.read(pages.next_page()).await? {
            links += page.len() as u64;
            let each = stream::iter(page).map(|link| work(link));
            each.buffer_unordered(PARALLEL).try_collect::<()>().await?;
            if pages.cursor().is_some() {
                progress_line.show(format_args!("{} so far", count(links, "link")));
            }
        }
    }
    Ok(links)
}

//! `terse disable`, `enable` and `delete`: of some links, or of all with a tag or an owner.

use anyhow::{Result, anyhow};
use clap::ArgGroup;
use serde_json::json;
use terse_client::{Bulk, BulkAction, LinkPatch, Role};
use tokio::signal::unix::{SignalKind, signal};

use super::name::LinkName;
use crate::output::{self, Output, ProgressLine, count};
use crate::remote::client::{RouterArgs, RouterClient, for_each};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["links", "tag", "owner"]).required(true).multiple(true))]
pub struct Args {
    /// Codes, or short URLs on any of the cluster's domains
    #[arg(value_name = "LINK", conflicts_with_all = ["tag", "owner", "resume"])]
    links: Vec<LinkName>,

    /// All links with this tag. For an admin that is everybody's, unless --owner is given too
    #[arg(long)]
    tag: Option<String>,

    /// All links of this owner
    #[arg(long)]
    owner: Option<String>,

    /// The short domain of bare codes; with --tag or --owner, only the links on it
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,

    /// Continue an interrupted run from the cursor that it printed
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    resume: Option<String>,

    /// Do not ask before deleting all links of a tag or an owner
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn run(action: BulkAction, args: Args, output: Output) -> Result<()> {
    let Args { links, tag, owner, domain, resume, yes, router } = args;
    let router = router.open()?;
    if !links.is_empty() {
        let one =
            async |name: &LinkName| one(&router, action, name, domain.as_deref(), output).await;
        return for_each(&links, "links", one).await;
    }
    let bulk = Bulk { tag, owner, domain, cursor: resume, ..Bulk::new(action) };
    if action == BulkAction::Delete && !yes {
        confirm(&router, &bulk).await?;
    }
    all(&router, &bulk, output).await
}

fn done(action: BulkAction) -> &'static str {
    match action {
        BulkAction::Delete => "Deleted",
        BulkAction::Disable => "Disabled",
        _ => "Enabled",
    }
}

async fn one(
    router: &RouterClient,
    action: BulkAction,
    name: &LinkName,
    domain: Option<&str>,
    output: Output,
) -> Result<()> {
    let found = name.find(domain, router).await?;
    let (link, code) = (found.link(), &found.code);
    let text = format!("{} {code}", done(action));
    if action == BulkAction::Delete {
        router.change(router.client.delete(link, None)).await?;
        return output.result(&json!({"code": code, "deleted": true}), text);
    }
    let patch = LinkPatch { disabled: Some(action == BulkAction::Disable), ..LinkPatch::default() };
    output.result(&router.change(router.client.edit(link, &patch, None)).await?.link, text)
}

async fn confirm(router: &RouterClient, bulk: &Bulk) -> Result<()> {
    let me = router.read(router.client.me()).await?;
    let owner = match &bulk.owner {
        None if me.role == Role::Admin => "every owner",
        owner => owner.as_ref().unwrap_or(&me.owner),
    };
    let tag = bulk.tag.as_ref().map(|tag| format!(" with the tag {tag}")).unwrap_or_default();
    let domain = bulk.domain.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
    // A cluster that has not been upgraded keeps no history, and its routers may be unable to count.
    if router.read(router.client.begin_operation()).await?.is_none() {
        output::info(format_args!("This deletes all links of {owner}{tag}{domain}, for good."));
        return output::confirm();
    }
    let links = count(count_links(router, bulk).await?, "link");
    output::info(format_args!("This deletes {links}: all those of {owner}{tag}{domain}."));
    output::confirm()
}

/// Counts the links that a bulk change would take.
async fn count_links(router: &RouterClient, bulk: &Bulk) -> Result<u64> {
    let mut steps = router.client.bulk(&Bulk { dry_run: true, ..bulk.clone() });
    let (mut links, mut progress_line) = (0, ProgressLine::new());
    while let Some(step) = router.read(steps.next()).await? {
        links += step.changed;
        if step.next.is_some() {
            progress_line.show(format_args!("Counting: {} so far", count(links, "link")));
        }
    }
    Ok(links)
}

/// Runs a bulk change. Steps are idempotent, so the last cursor is always safe to resume from.
async fn all(router: &RouterClient, bulk: &Bulk, output: Output) -> Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (mut steps, mut progress_line) = (router.client.bulk(bulk), ProgressLine::new());
    let (mut changed, mut examined, mut operation) = (0, 0, None);
    let tally = |changed, examined| {
        format!("{} {changed} of {}", done(bulk.action), count(examined, "link"))
    };
    let outcome = loop {
        let step = tokio::select! {
            step = steps.next() => step,
            _ = interrupt.recv() => break Err(anyhow!("interrupted")),
            _ = terminate.recv() => break Err(anyhow!("interrupted")),
        };
        match step {
            Ok(Some(step)) => {
                (changed, examined) = (changed + step.changed, examined + step.examined);
                operation = step.operation;
            }
            Ok(None) => break Ok(()),
            Err(error) if examined == 0 && error.status().is_some_and(|status| status < 500) => {
                return Err(router.change_failed(&error));
            }
            Err(error) => break Err(router.change_failed(&error)),
        }
        if steps.cursor().is_some() {
            progress_line.show(format_args!("{} so far", tally(changed, examined)));
        }
    };
    drop(progress_line);
    let next = steps.cursor();
    let json = json!({"changed": changed, "examined": examined, "done": outcome.is_ok(), "next": next, "operation": operation});
    output.result(&json, tally(changed, examined))?;
    output.suggest_undo(operation.filter(|_| changed > 0));
    let resume = next.map(|cursor| format!(" with --resume {cursor}")).unwrap_or_default();
    outcome.map_err(|error| anyhow!("{error}; to go on, run it again{resume}"))
}

//! `terse disable`, `enable`, `delete` and `transfer`: of some links, or of all with a tag or an
//! owner.

use anyhow::{Result, anyhow};
use serde_json::json;
use terse_client::{Bulk, BulkAction, LinkPatch, Role};
use tokio::signal::unix::{SignalKind, signal};

use super::{LinkName, Selection};
use crate::output::{self, Output, ProgressLine, count};
use crate::remote::client::{RouterArgs, RouterClient, for_each};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Continue an interrupted run from the cursor that it printed
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true, conflicts_with = "links")]
    resume: Option<String>,

    /// Do not ask before deleting or transferring all links of a tag or an owner
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    router: RouterArgs,
}

#[derive(clap::Args)]
pub struct TransferArgs {
    /// The owner that gets the links
    #[arg(long, value_name = "OWNER")]
    to: String,

    #[command(flatten)]
    args: Args,
}

pub async fn run(action: BulkAction, args: Args, output: Output) -> Result<()> {
    change(Bulk::new(action), args, output).await
}

pub async fn transfer(TransferArgs { to, args }: TransferArgs, output: Output) -> Result<()> {
    change(Bulk { to: Some(to), ..Bulk::new(BulkAction::Transfer) }, args, output).await
}

async fn change(change: Bulk, args: Args, output: Output) -> Result<()> {
    let Args { selection: Selection { links, tag, owner, domain }, resume, yes, router } = args;
    let (bulk, router) = (Bulk { tag, owner, domain, cursor: resume, ..change }, router.open()?);
    if !links.is_empty() {
        return for_each(&links, "links", async |name| one(&router, &bulk, name, output).await)
            .await;
    }
    if matches!(bulk.action, BulkAction::Delete | BulkAction::Transfer) && !yes {
        confirm(&router, &bulk).await?;
    }
    all(&router, &bulk, output).await
}

fn done(action: BulkAction) -> &'static str {
    match action {
        BulkAction::Delete => "Deleted",
        BulkAction::Disable => "Disabled",
        BulkAction::Enable => "Enabled",
        BulkAction::Transfer => "Transferred",
    }
}

async fn one(
    router: &RouterClient,
    Bulk { action, domain, to, .. }: &Bulk,
    name: &LinkName,
    output: Output,
) -> Result<()> {
    let (action, found) = (*action, name.find(domain.as_deref(), router).await?);
    let (link, code) = (found.link(), &found.code);
    let text = format!("{} {code}", done(action));
    if action == BulkAction::Delete {
        router.change(router.client.delete(link, None)).await?;
        return output.result(&json!({"code": code, "deleted": true}), text);
    }
    let disabled = to.is_none().then_some(action == BulkAction::Disable);
    let patch = LinkPatch { disabled, owner: to.clone(), ..LinkPatch::default() };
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
    if bulk.to.is_none() && router.read(router.client.begin_operation()).await?.is_none() {
        output::info(format_args!("This deletes all links of {owner}{tag}{domain}, for good."));
        return output::confirm();
    }
    let links = count(count_links(router, bulk).await?, "link");
    let change =
        bulk.to.as_ref().map_or(format!("deletes {links}"), |to| format!("gives {links} to {to}"));
    output::info(format_args!("This {change}: all those of {owner}{tag}{domain}."));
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
    let may_undo =
        bulk.to.is_none() || router.client.me().await.is_ok_and(|me| me.role == Role::Admin);
    output.suggest_undo(operation.filter(|_| changed > 0 && may_undo));
    let resume = next.map(|cursor| format!(" with --resume {cursor}")).unwrap_or_default();
    outcome.map_err(|error| anyhow!("{error}; to go on, run it again{resume}"))
}

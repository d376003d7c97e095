//! `terse cluster recover`.

use anyhow::{Result, ensure};
use serde_json::json;
use terse_admin::Loss;
use terse_model::Length;
use terse_protocol::BackedUpCatalog;

use crate::output::{self, Output, info};

/// A connected survivor is at most a minute behind, and this is fifteen of the largest ID blocks.
/// It must stay far below what a restore skips, since an earlier backup does not record it.
const DEFAULT_SKIP: u64 = 1_000_000_000;

#[derive(clap::Args)]
pub struct RecoverArgs {
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,

    /// If the meta group is rebuilt, how many IDs of each code length to skip in case they were
    /// granted
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SKIP)]
    skip_ids: u64,

    #[command(flatten)]
    cluster: crate::operate::connection::ClusterArgs,
}

pub async fn run(args: RecoverArgs, output: Output) -> Result<()> {
    let client = args.cluster.connect().await?;
    let loss = client.assess().await?;
    if !loss.is_recoverable() {
        let lost = loss.ranges.len();
        ensure!(
            lost == 0,
            "{lost} ranges have no reachable replica; start their nodes, or restore a backup"
        );
        let text = "Every group has a majority of its nodes, so there is nothing to recover.";
        return output.result(&json!({"recovered": false, "loss": loss}), text);
    }
    explain_recovery(&loss, args.skip_ids);
    if !args.yes
        && let Err(declined) = output::confirm()
    {
        output.json_only(&json!({"recovered": false, "loss": loss}))?;
        return Err(declined);
    }

    let skipped_ids = client.recover(&loss, args.skip_ids).await?;
    let BackedUpCatalog { counters, registry, .. } = &client.catalog().backed_up;
    let used_up = Length::ALL.into_iter().filter(|&length| counters.left(length) == 0);
    let used_up = Vec::from_iter(used_up.map(|length| length.to_string()));
    let mut text = "Recovered. Add nodes until `terse cluster status` is settled.".to_owned();
    // The last admin key may have been revoked, and its successor lost.
    if registry.admin_keys().next().is_none() {
        text +=
            "\nEvery admin key that is left was revoked; make one with `terse cluster admin-key`.";
    }
    if skipped_ids && !used_up.is_empty() {
        text += &format!("\nNo more codes of these lengths are generated: {}.", used_up.join(", "));
    }
    let skipped = if skipped_ids { args.skip_ids } else { 0 };
    let json = json!({"recovered": true, "loss": loss, "skipped_ids": skipped, "used_up": used_up});
    output.result(&json, text)?;
    let gone = loss.ranges.iter().filter(|range| range.survivor.is_none()).count();
    ensure!(gone == 0, "{gone} ranges have no survivor, and their links still get 503");
    Ok(())
}

fn explain_recovery(loss: &Loss, skip_ids: u64) {
    if !loss.nodes.is_empty() {
        info(format!(
            "These nodes do not answer, and will be removed from the cluster: {}.",
            loss.nodes.join(", ")
        ));
        info("If any of them can be started again, do that instead: it loses nothing.");
        info("If any is still running but unreachable, stop it first.");
    }
    if loss.meta {
        info(format!(
            "The meta group will be rebuilt from the newest copy. Keys made since are lost, and \
             {skip_ids} IDs of each code length are skipped, so that no code is issued twice."
        ));
    }
    for range in &loss.ranges {
        let name = format!("Range {} ({} to {})", range.id, range.start, range.end);
        let links = range.links;
        match &range.survivor {
            Some(node) => info(format!("{name} will be rebuilt from {node}, with {links} links.")),
            None => info(format!("{name} has no survivor, and stays out of service.")),
        }
    }
    if loss.ranges.iter().any(|range| range.survivor.is_some()) {
        info(
            "Acknowledged creates, edits and deletes that had not reached a range's survivor are \
             lost for good: only the latest if it was up to date, and more if it was behind.",
        );
    }
}

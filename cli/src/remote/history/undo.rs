//! `terse undo`.

use anyhow::{Result, bail};
use clap::ArgGroup;
use serde_json::json;
use terse_client::{OperationId, Skipped};

use crate::output::{self, Output, ProgressLine, count};
use crate::remote::client::{RouterArgs, RouterClient};
use crate::remote::links::LinkName;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["link", "operation"]).required(true))]
pub struct Args {
    /// A code, or a short URL on any of the cluster's domains
    link: Option<LinkName>,

    /// The version to go back to, as `terse history` shows it [default: the previous one]
    #[arg(long, value_name = "N", conflicts_with = "operation")]
    to: Option<u64>,

    /// The short domain of a bare code [default: the default domain]
    #[arg(long, value_name = "HOST", conflicts_with = "operation")]
    domain: Option<String>,

    /// Undo a whole bulk change or import, except for the links that were changed since
    #[arg(long, value_name = "ID")]
    operation: Option<OperationId>,

    #[command(flatten)]
    router: RouterArgs,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let router = args.router.open()?;
    let Some(name) = args.link else {
        let operation = args.operation.expect("clap requires one of the two");
        return undo_operation(&router.with_long_retries(), operation, output).await;
    };
    let found = name.find(args.domain.as_deref(), &router).await?;
    let link = router.change(router.client.undo(found.link(), args.to, None)).await?.link;
    output.result(&link, format_args!("{} leads to {}", link.short_url, link.url))
}

async fn undo_operation(router: &RouterClient, id: OperationId, output: Output) -> Result<()> {
    let (mut steps, mut progress_line) = (router.client.undo_operation(id), ProgressLine::new());
    let (mut undone, mut unchanged, mut skipped, mut own) = (0, 0, Vec::new(), None);
    loop {
        let step = match steps.next().await {
            Ok(Some(step)) => step,
            Ok(None) => break,
            Err(error) if error.status().is_some_and(|status| status < 500) => {
                return Err(router.change_failed(&error));
            }
            Err(error) => bail!("{}; it is safe to run this again", router.change_failed(&error)),
        };
        (undone, unchanged) = (undone + step.undone, unchanged + step.unchanged);
        own = Some(step.operation);
        if !output.json {
            for Skipped { short_url, reason, .. } in &step.skipped {
                progress_line.aside(|| output::warn(format_args!("left {short_url}: {reason}")));
            }
        }
        skipped.extend(step.skipped);
        if step.next.is_some() {
            progress_line.show(format_args!("{} so far", count(undone, "link")));
        }
    }
    drop(progress_line);
    let text = format!(
        "Put back {}; {unchanged} needed nothing, {} left alone",
        count(undone, "link"),
        skipped.len()
    );
    let json =
        json!({"undone": undone, "unchanged": unchanged, "skipped": skipped, "operation": own});
    output.result(&json, text)?;
    if let Some(own) = own.filter(|_| undone > 0) {
        output::info(format_args!("To undo this, run: terse undo --operation {own}"));
    }
    Ok(())
}

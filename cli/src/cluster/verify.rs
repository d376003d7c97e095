//! `terse cluster verify`.

use std::iter::once;

use anyhow::{Result, ensure};
use terse_node::admin::{self, GroupDigests};

use super::Args;
use crate::output::{Output, table};
use crate::settings::Address;

/// Fails only if replicas have diverged. Those of a busy range are seldom at one index.
pub async fn run(args: Args, output: Output) -> Result<()> {
    let verification = admin::verify(&args.secret.get()?, &Address::strings(&args.join)).await?;
    let heading = ["RANGE", "ANSWERED", "VERDICT"].map(String::from);
    output
        .result(&verification, table(once(heading).chain(verification.groups.iter().map(row))))?;
    let diverged = verification.groups.iter().filter(|group| group.has_diverged()).count();
    ensure!(
        diverged == 0,
        "the replicas of {diverged} groups hold different data at the same index"
    );
    Ok(())
}

fn row(group: &GroupDigests) -> [String; 3] {
    let verdict = match group.replicas.len() {
        0 | 1 => "nothing to compare",
        _ if group.has_diverged() => "DIVERGED",
        _ if group.is_identical() => "identical",
        _ => "at different indexes; try again when it is quiet",
    };
    let name = if group.id == 0 { "meta".to_owned() } else { group.id.to_string() };
    [name, group.replicas.len().to_string(), verdict.to_owned()]
}

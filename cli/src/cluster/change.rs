//! `terse cluster pause`, `resume`, `set` and `admin-key`.

use anyhow::Result;
use serde_json::json;

use super::Args;
use crate::admin_key::AdminKey;
use crate::output::Output;

#[derive(clap::Args)]
pub struct SetArgs {
    /// Copies of each range: 3 survive the loss of one node, and 5 of two
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    replicas: u8,

    #[command(flatten)]
    cluster: Args,
}

pub async fn set(SetArgs { replicas, cluster }: SetArgs, output: Output) -> Result<()> {
    cluster.connect().await?.set_replicas(replicas).await?;
    let text =
        format!("Replicas of each range: {replicas}. `terse cluster status` shows the moves.");
    output.result(&json!({"replicas": replicas}), text)
}

pub async fn set_paused(args: Args, paused: bool, output: Output) -> Result<()> {
    args.connect().await?.set_paused(paused).await?;
    let text = match paused {
        true => "Paused. Nothing moves, splits or heals until `terse cluster resume`.",
        false => "Resumed.",
    };
    output.result(&json!({"paused": paused}), text)
}

pub async fn admin_key(args: Args, output: Output) -> Result<()> {
    let key = AdminKey::generate();
    args.connect().await?.add_admin_key(key.hash()).await?;
    let key = key.as_str();
    output.result(&json!({"admin_key": key}), format!("Admin key, shown only now: {key}"))
}

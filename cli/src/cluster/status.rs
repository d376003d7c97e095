//! `terse cluster status`.

use std::iter::once;

use anyhow::Result;
use terse_node::admin::{self, Status};

use super::Args;
use crate::output::{Output, table};
use crate::settings::{Address, size};

/// Succeeds whenever the cluster could be asked, whether or not it is settled.
pub async fn run(args: Args, output: Output) -> Result<()> {
    let status = admin::status(&args.secret.get()?, &Address::strings(&args.join)).await?;
    output.result(&status, [summary(&status), nodes(&status), ranges(&status)].join("\n\n"))
}

fn summary(status: &Status) -> String {
    let verdict = if status.settled { "settled" } else { "not settled" };
    let problems: String = status.problems.iter().flat_map(|problem| ["\n  ", problem]).collect();
    format!("Cluster {} is {verdict}.{problems}", status.cluster)
}

fn nodes(status: &Status) -> String {
    let heading = ["NODE", "ADDRESS", "ZONE", "STATE", "REPLICAS", "LEADERS", "SIZE"];
    let rows = status.nodes.iter().map(|node| {
        [
            node.id.to_string(),
            node.addr.clone(),
            node.zone.clone(),
            node.state.to_string(),
            node.replicas.to_string(),
            node.leaders.to_string(),
            size::show(node.bytes),
        ]
    });
    table(once(heading.map(String::from)).chain(rows))
}

fn ranges(status: &Status) -> String {
    let heading = ["RANGE", "START", "END", "LINKS", "LEADER", "REPLICAS"];
    let leader = |leader: &Option<String>| leader.clone().unwrap_or_else(|| "none".into());
    let meta = ["meta", "", "", "", &leader(&status.meta.leader), &status.meta.replicas.join(",")]
        .map(String::from);
    let rows = status.ranges.iter().map(|range| {
        [
            range.id.to_string(),
            range.start.clone(),
            range.end.clone(),
            range.links.map_or_else(|| "?".into(), |links| links.to_string()),
            leader(&range.leader),
            range.replicas.join(","),
        ]
    });
    table([heading.map(String::from), meta].into_iter().chain(rows))
}

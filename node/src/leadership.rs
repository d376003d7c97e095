//! Keeps each group's leader where the directory wants it, so that leaders stay spread.

use std::{collections::HashMap, sync::Arc, time::Duration};

use terse_model::{GroupId, NodeId};
use tokio::time::{Instant, sleep};

use crate::member::Member;

/// At the start, preferred replicas stand for election sooner than any timeout would make others.
const CAMPAIGNS: u32 = 8;
const CAMPAIGN_PAUSE: Duration = Duration::from_millis(150);

const CHECK: Duration = Duration::from_millis(500);

/// Every change of leader holds up edits for a lease, so a node that keeps failing should not get
/// its groups back each time.
const STEADY_FOR: Duration = Duration::from_secs(3);

fn preferred(member: &Member) -> HashMap<GroupId, NodeId> {
    let catalog = member.roster.catalog();
    let ranges = catalog.directory.ranges.ranges().iter().map(|range| (range.id, &range.replicas));
    let groups = ranges.chain([(GroupId::META, &catalog.directory.meta)]);
    groups.filter_map(|(group, replicas)| Some((group, *replicas.first()?))).collect()
}

/// Runs for as long as the node does.
pub(crate) async fn keep_spread(member: Arc<Member>) {
    let preferred = preferred(&member);
    for _ in 0..CAMPAIGNS {
        for (group, replica) in member.replicas() {
            let unled = replica.group.leading().is_err() && replica.group.status().leader.is_none();
            if unled && preferred.get(&group) == Some(&member.id) {
                replica.group.campaign().await;
            }
        }
        sleep(CAMPAIGN_PAUSE).await;
    }
    let mut steady_since = HashMap::new();
    loop {
        for (group, replica) in member.replicas() {
            let elsewhere = preferred.get(&group).filter(|node| **node != member.id);
            let in_step = replica.group.status().in_step;
            let Some(heir) = elsewhere.and_then(|node| in_step.iter().find(|id| id.node == node.0))
            else {
                steady_since.remove(&group);
                continue;
            };
            if steady_since.entry(group).or_insert_with(Instant::now).elapsed() >= STEADY_FOR {
                steady_since.remove(&group);
                replica.group.transfer_leadership(*heir).await;
            }
        }
        sleep(CHECK).await;
    }
}

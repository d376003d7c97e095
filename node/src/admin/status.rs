//! The state of a cluster, from each node's own report. It needs no quorum.

use std::{collections::BTreeMap, fmt};

use futures_util::future::join_all;
use serde::Serialize;
use terse_model::{Directory, GroupId, Node, NodeId};
use terse_wire::{ClusterId, Credentials, Lane, Secret};

use super::{
    Error,
    protocol::{GroupReport, Report, Request, ask},
};

#[derive(Debug, Serialize)]
pub struct Status {
    pub cluster: String,
    /// Every group has all its replicas in step, and its leader where it belongs.
    pub settled: bool,
    /// Why the cluster is not settled.
    pub problems: Vec<String>,
    pub nodes: Vec<NodeStatus>,
    pub meta: GroupStatus,
    pub ranges: Vec<RangeStatus>,
}

/// Its counts are of ranges, without the meta group.
#[derive(Debug, Serialize)]
pub struct NodeStatus {
    pub id: u32,
    pub addr: String,
    pub zone: String,
    pub state: NodeState,
    pub replicas: usize,
    pub leaders: usize,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Up,
    Down,
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Up => "up",
            Self::Down => "down",
        })
    }
}

#[derive(Debug, Serialize)]
pub struct GroupStatus {
    pub leader: Option<String>,
    pub replicas: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct RangeStatus {
    pub id: u64,
    /// The first and last position, both included, as 16 hex digits.
    pub start: String,
    pub end: String,
    pub leader: Option<String>,
    pub replicas: Vec<String>,
    pub links: Option<u64>,
}

pub async fn status(secret: &Secret, join: &[String]) -> Result<Status, Error> {
    let credentials = &Credentials::new(secret);
    let (cluster, directory) = find(credentials, join).await?;
    let report = async |node: &Node| {
        let asked = ask::<Option<Report>>(
            credentials,
            &node.address,
            Some(cluster),
            Lane::Admin,
            &Request::Report,
        );
        let report = match asked.await {
            Ok(Some(report)) if report.node == node.id => Ok(report),
            Ok(Some(report)) => Err(format!("node {} answers there", report.node)),
            Ok(None) => Err("its replicas have not started".to_owned()),
            Err(cause) => Err(cause.to_string()),
        };
        (node.id, report)
    };
    let reports = join_all(directory.nodes.iter().map(report)).await.into_iter().collect();
    Ok(Survey { directory, reports }.summarize(cluster))
}

/// The directory of the first node that has one, with the newest addresses that any knows.
pub(super) async fn find(
    credentials: &Credentials,
    join: &[String],
) -> Result<(ClusterId, Directory), Error> {
    let directory = async |address: &String| match ask(
        credentials,
        address,
        None,
        Lane::Admin,
        &Request::Directory,
    )
    .await
    {
        Ok(Some(found)) => Ok::<(ClusterId, Directory), _>(found),
        Ok(None) => Err(Error::NotInitialized(address.clone())),
        Err(cause) => Err(Error::Unreachable { address: address.clone(), cause }),
    };
    let answers = join_all(join.iter().map(directory)).await.into_iter();
    let merged = answers.reduce(|first, next| match (first, next) {
        (Ok((cluster, mut directory)), Ok((same, other))) if cluster == same => {
            other.nodes.iter().for_each(|node| _ = directory.update_node(node));
            Ok((cluster, directory))
        }
        (Err(_), Ok(next)) => Ok(next),
        (first, _) => first,
    });
    merged.unwrap_or(Err(Error::NoNodes))
}

struct Survey {
    directory: Directory,
    /// Or why a node gave none.
    reports: BTreeMap<NodeId, Result<Report, String>>,
}

impl Survey {
    fn leader(&self, group: GroupId) -> Option<(NodeId, &GroupReport)> {
        self.reports.values().flatten().find_map(|report| {
            Some((report.node, report.groups.iter().find(|g| g.id == group && g.leads)?))
        })
    }

    fn address(&self, id: NodeId) -> String {
        self.directory.node(id).map_or_else(|| format!("node {id}"), |node| node.address.clone())
    }

    fn group(&self, id: GroupId, replicas: &[NodeId]) -> GroupStatus {
        GroupStatus {
            leader: self.leader(id).map(|(node, _)| self.address(node)),
            replicas: replicas.iter().map(|node| self.address(*node)).collect(),
        }
    }

    fn problem(&self, id: GroupId, replicas: &[NodeId]) -> Option<&'static str> {
        match self.leader(id) {
            None => Some("no leader"),
            Some((_, report)) if replicas.iter().any(|node| !report.in_step.contains(node)) => {
                Some("a replica that is down or behind")
            }
            Some((leader, _)) if replicas.first() != Some(&leader) => {
                Some("a leader that is yet to move")
            }
            Some(_) => None,
        }
    }

    fn problems(&self) -> Vec<String> {
        let down = self.reports.iter().filter_map(|(node, report)| {
            Some(format!("{} is down: {}", self.address(*node), report.as_ref().err()?))
        });
        let meta = self.problem(GroupId::META, &self.directory.meta);
        let mut counts = BTreeMap::<_, usize>::new();
        let ranges = self.directory.ranges.ranges().iter();
        for problem in ranges.filter_map(|range| self.problem(range.id, &range.replicas)) {
            *counts.entry(problem).or_default() += 1;
        }
        let ranges = counts.into_iter().map(|(problem, count)| match count {
            1 => format!("1 range has {problem}"),
            _ => format!("{count} ranges have {problem}"),
        });
        down.chain(meta.map(|problem| format!("the meta group has {problem}")))
            .chain(ranges)
            .collect()
    }

    fn summarize(&self, cluster: ClusterId) -> Status {
        let ranges = self.directory.ranges.ranges();
        let node = |node: &Node| {
            let report = self.reports[&node.id].as_ref().ok();
            let leads = |id| self.leader(id).is_some_and(|(leader, _)| leader == node.id);
            NodeStatus {
                id: node.id.0,
                addr: node.address.clone(),
                zone: node.zone.clone(),
                state: if report.is_some() { NodeState::Up } else { NodeState::Down },
                replicas: ranges.iter().filter(|range| range.replicas.contains(&node.id)).count(),
                leaders: ranges.iter().filter(|range| leads(range.id)).count(),
                bytes: report.map_or(0, |report| report.bytes),
            }
        };
        let range = |range: &terse_model::Range| {
            let GroupStatus { leader, replicas } = self.group(range.id, &range.replicas);
            RangeStatus {
                id: range.id.0,
                start: range.interval.first.to_string(),
                end: range.interval.last.to_string(),
                leader,
                replicas,
                links: self.leader(range.id).map(|(_, report)| report.links),
            }
        };
        let problems = self.problems();
        Status {
            cluster: cluster.to_string(),
            settled: problems.is_empty(),
            problems,
            nodes: self.directory.nodes.iter().map(node).collect(),
            meta: self.group(GroupId::META, &self.directory.meta),
            ranges: ranges.iter().map(range).collect(),
        }
    }
}

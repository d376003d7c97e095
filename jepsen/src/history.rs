//! The record of a run. The workload and the harness write it, and checkers read nothing else.
//!
//! Every time is measured by one [`Clock`] in the harness, so the order of any two events is known,
//! whatever the faults do to the cluster's clocks.

mod catalog;
mod changes;
mod clicks;
mod display;
mod race;
mod rollback;

use std::ops::Range;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use self::catalog::{Entry, EntryKind, EntryState, Lookup, Observation, Update};
pub use self::changes::{ChangesRead, LinkState, SeenChange};
pub use self::clicks::{Loss, Reading, Subject};
pub use self::race::{Answer, Attempt, Listing, Race, RaceKind, Request};
pub use self::rollback::{Rollback, RollbackPhase};

/// A `Clock` gives the time since the run began.
#[derive(Clone, Copy, Debug)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Duration {
        self.0.elapsed()
    }
}

/// A `History` holds every event that one run observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub seed: u64,
    pub description: String,
    pub ops: Vec<Op>,
    /// What the cluster held once it had healed.
    pub read_back: Vec<Op>,
    pub races: Vec<Race>,
    /// The calls on the links whose changes are also undone.
    #[serde(default)]
    pub undo_ops: Vec<Op>,
    /// It is `None` in a run that begins with a release without history.
    pub changes_read: Option<ChangesRead>,
    /// The listings that reached their last page, including the read-back's.
    pub listings: Vec<Listing>,
    /// Keys, domains and rules.
    pub entries: Vec<Entry>,
    pub readings: Vec<Reading>,
    pub losses: Vec<Loss>,
    pub faults: Vec<FaultSpan>,
    pub topology_ops: Vec<TopologyOpSpan>,
    /// The grants before the first rollback of all nodes, in the order of each router's log.
    pub grants: Vec<Grant>,
    pub digests: Vec<Digest>,
    pub rollback: Option<RollbackPhase>,
    pub upgrade: Option<Upgrade>,
    /// What must never happen, such as an unexpected exit. Each is a violation.
    pub incidents: Vec<String>,
}

/// A `FaultSpan` records when a fault was in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FaultSpan {
    pub name: String,
    pub start: Duration,
    pub end: Duration,
    /// The furthest that it set a wall clock, in either direction.
    #[serde(default)]
    pub clock_jump: Duration,
}

/// An `Upgrade` marks a run that changed releases, in which no visit or click may be lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Upgrade {
    /// Each lasts from the signal to a node until it was started again.
    pub node_outages: Vec<Range<Duration>>,
}

/// A `TopologyOp` changes the cluster's nodes or ranges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TopologyOp {
    /// Ranges outgrow --range-size
    #[default]
    Split,
    /// A new node joins, and gets its share
    Join,
    /// A node is drained, then removed
    Drain,
    /// A node comes back with an empty disk
    Wipe,
    /// Each node in turn gets SIGTERM, and starts again
    Restart,
    /// One zone of three is lost until its replicas are rebuilt, and then returns
    LoseZone,
}

/// A `StepOutcome` says how a move or a split ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepOutcome {
    Split,
    Moved,
    Abandoned,
}

/// A `TopologyOpSpan` records one topology operation, from one settled cluster to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TopologyOpSpan {
    #[serde(rename = "act")]
    pub op: TopologyOp,
    pub nodes: Vec<usize>,
    pub start: Duration,
    pub end: Duration,
    /// Whether the cluster reached the operation's intended state.
    pub finished: bool,
    pub splits: usize,
    pub moves: usize,
    pub abandoned_moves: usize,
    /// The faults that began while one of its steps was under way, or its node was stopped.
    pub faults_within: usize,
}

/// A `Grant` records that a router was given the IDs `start..end` for codes of one length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub router: String,
    pub length: u8,
    pub start: u64,
    pub end: u64,
    /// The nearest ID at or below `start` to which the counter has jumped, or 0.
    #[serde(default)]
    pub jump: u64,
    /// Whether the router got another grant while it awaited this one, which may so be the earlier.
    #[serde(default)]
    pub concurrent: bool,
}

/// A `Digest` is a hash of a replica's state after it applied its log up to `index`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub group: u64,
    pub replica: String,
    pub index: u64,
    pub digest: String,
}

/// An `Op` is one call on one link. A batch is not atomic, so each of its items is an `Op`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Op {
    /// A client talks to one router, and may have several calls under way.
    pub client: usize,
    pub router: usize,
    /// The time just before the request was sent.
    pub start: Duration,
    /// The time just after the answer came, or the client gave up.
    pub end: Duration,
    pub call: Call,
    pub outcome: Outcome,
}

/// A `Call` is a request. No two write the same URL, so a URL in an answer identifies its write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Generate { length: u8, url: String },
    Claim { code: String, url: String },
    Edit { code: String, change: Change, if_match: Option<u64> },
    Delete { code: String, if_match: Option<u64> },
    Undo { code: String, to: Option<u64>, if_match: Option<u64> },
    Get { code: String },
    Visit { code: String },
}

/// A `Change` is the one field that an edit sets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Url(String),
    Disabled(bool),
}

/// An `Outcome` says whether a call took effect, like Jepsen's `:ok`, `:fail` and `:info`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome<R = Reply> {
    /// The answer shows something about the link. A refusal such as 409 does too.
    Ok(R),
    /// It took no effect, and never will.
    Failed(Failure),
    /// It may take effect at any time from its start on, even after its end, or never.
    Unknown(Failure),
}

/// A `Reply` is an answer that shows something about a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// 200 or 201. An item of a batch has no version.
    Link { code: String, url: String, disabled: bool, version: Option<u64> },
    /// 204
    Deleted,
    /// 302
    Redirect { url: String, stale: bool },
    /// 404
    NotFound { stale: bool },
    /// 409
    Taken,
    /// 410
    Gone { stale: bool },
    /// 412
    Outdated,
}

/// A `Failure` says why a call has no usable answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// `None` if no answer came.
    pub status: Option<u16>,
    pub detail: String,
}

/// Formats the times of an event, so that the lines of a violation's evidence align.
fn span(start: Duration, end: Duration) -> String {
    format!("{:8.4} to {:8.4} s", start.as_secs_f64(), end.as_secs_f64())
}

impl History {
    /// The workload's operations, then the read-back's.
    pub fn all_ops(&self) -> impl Iterator<Item = &Op> {
        self.ops.iter().chain(&self.read_back)
    }

    /// Adds grants that were made since the latest rollback of all nodes, if there was one.
    pub fn add_grants(&mut self, grants: Vec<Grant>) {
        let latest = self.rollback.as_mut().and_then(|phase| phase.rollbacks.last_mut());
        latest.map_or(&mut self.grants, |rollback| &mut rollback.grants).extend(grants);
    }
}

impl<R> Outcome<R> {
    pub fn ok(&self) -> Option<&R> {
        if let Self::Ok(reply) = self { Some(reply) } else { None }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Ok(_) => None,
            Self::Failed(failure) | Self::Unknown(failure) => Some(failure),
        }
    }
}

impl Op {
    pub fn reply(&self) -> Option<&Reply> {
        self.outcome.ok()
    }

    /// Returns `None` for a generated code that the client was never told.
    pub fn code(&self) -> Option<&str> {
        match &self.call {
            Call::Generate { .. } if let Some(Reply::Link { code, .. }) = self.reply() => {
                Some(code)
            }
            Call::Generate { .. } => None,
            Call::Claim { code, .. }
            | Call::Edit { code, .. }
            | Call::Delete { code, .. }
            | Call::Undo { code, .. }
            | Call::Get { code }
            | Call::Visit { code } => Some(code),
        }
    }

    /// Whether it is a write that the cluster said it had made.
    pub fn acknowledged(&self) -> bool {
        self.call.is_write() && matches!(self.reply(), Some(Reply::Link { .. } | Reply::Deleted))
    }

    /// Whether it is a write that may or may not take effect.
    pub fn in_doubt(&self) -> bool {
        self.call.is_write() && self.outcome.is_unknown()
    }

    pub fn may_have_written(&self) -> bool {
        self.acknowledged() || self.in_doubt()
    }

    /// Whether it has an answer that is not marked stale.
    pub fn has_fresh_answer(&self) -> bool {
        self.reply().is_some_and(|reply| !reply.is_stale())
    }

    pub fn latency(&self) -> Duration {
        self.end - self.start
    }
}

impl Call {
    pub fn is_write(&self) -> bool {
        !matches!(self, Self::Get { .. } | Self::Visit { .. })
    }

    pub fn is_create(&self) -> bool {
        matches!(self, Self::Generate { .. } | Self::Claim { .. })
    }

    pub fn is_visit(&self) -> bool {
        matches!(self, Self::Visit { .. })
    }

    pub fn if_match(&self) -> Option<u64> {
        match self {
            Self::Edit { if_match, .. }
            | Self::Delete { if_match, .. }
            | Self::Undo { if_match, .. } => *if_match,
            _ => None,
        }
    }

    /// The destination that it asks to store.
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Generate { url, .. }
            | Self::Claim { url, .. }
            | Self::Edit { change: Change::Url(url), .. } => Some(url),
            _ => None,
        }
    }
}

impl Reply {
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Link { url, .. } | Self::Redirect { url, .. } => Some(url),
            _ => None,
        }
    }

    pub fn version(&self) -> Option<u64> {
        match self {
            Self::Link { version, .. } => *version,
            _ => None,
        }
    }

    pub fn is_stale(&self) -> bool {
        match self {
            Self::Redirect { stale, .. } | Self::NotFound { stale } | Self::Gone { stale } => {
                *stale
            }
            _ => false,
        }
    }
}

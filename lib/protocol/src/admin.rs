//! The calls that operators and the meta group's leader make to a node of a running cluster.

use serde::{Deserialize, Serialize};
use terse_format::{Field, Variant};
use terse_model::{
    Format, GroupId, Interval, KeyHash, NodeId, Pattern, Position, RuleChange,
    registry::shard::Digests,
};

use crate::{
    Catalog, Epoch, Item, ReplicaId,
    changelog::HistoryRequest,
    edit::Edit,
    message::ReadFrom,
    report::{LogId, Members},
};

/// A call to a node whose replicas run. Each reply is a `Result<_, RpcError>`, of `()` by default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    /// `from_safe_leader` says that the caller leads the meta group, and knows that its ID counters
    /// were not rolled back. Reply: `NodeReport`.
    Report { from_safe_leader: bool },
    /// Has the node merge this catalog into its own copy.
    UpdateCatalog(Box<Catalog>),
    /// Has the meta group's leader commit edits. Reply: `Result<Catalog, EditError>`.
    Edit { expected: Option<Epoch>, edits: Vec<Edit> },
    /// Has a group's leader execute `op`, unless a recovery has ended `era`.
    GroupOp { era: u32, group: GroupId, op: GroupOp },
    /// Asks a range's leader for the first items of `interval`. Reply: [`Page`].
    Page { range: GroupId, interval: Interval },
    /// Has a range's leader store items from a backup.
    Load { range: GroupId, items: Vec<Item> },
    /// In a recovery, makes the node's replica the range's only one, owning nothing after `last`.
    ForceNewRange { range: GroupId, last: Position },
    /// In a recovery, makes this node alone the meta group, with this catalog. From cluster version
    /// 2 on, its registry is the newest of any reachable node, without these keys.
    ForceNewMeta(Box<Catalog>, #[serde(with = "Field::<2>")] Vec<KeyHash>),
    /// Asks the meta group's leader for the rules after this pattern. Reply: `RulePage`.
    Rules(Option<Pattern>),
    /// Has the meta group's leader change rules. Reply: `Result<RuleCounts, TooManyRules>`.
    SetRules(Vec<RuleChange>),
    /// Compacts the node's state. The reply may take hours.
    Compact,
    /// Closes the node's data folder and its connections to releases that lack this format.
    #[serde(with = "Variant::<2>")]
    Require(Format),
    /// Reply: `Vec<KeyHash>`, the keys that the node's unapplied meta group entries would revoke.
    #[serde(with = "Variant::<2>")]
    Revocations(()),
    #[serde(with = "Variant::<2>")]
    History((GroupId, HistoryRequest)),
    /// Asks the meta group's leader for the entry that last changed the rules. Reply: `Index`.
    #[serde(with = "Variant::<2>")]
    LastRuleChange(()),
    /// Reply: `WallTime`, the node's clock.
    #[serde(with = "Variant::<2>")]
    Clock(()),
    /// As [`Request::Registry`](crate::message::Request::Registry).
    #[serde(with = "Variant::<2>")]
    Registry((Digests, Option<ReadFrom>)),
    /// Has the node bring its copy of the registry up to that of this node, after it has replied.
    #[serde(with = "Variant::<2>")]
    FetchRegistry(NodeId),
}

/// An operation on a Raft group, which placement or a recovery sends to its leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum GroupOp {
    /// Changes the members, provided that they are still those set by the entry `expected`.
    SetMembers {
        expected: Option<LogId>,
        members: Members,
    },
    TransferLeader(ReplicaId),
    Split {
        interval: Interval,
        child: GroupId,
    },
}

/// A page holds all items from the first position that was asked for up to `last`, in order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub last: Position,
    pub items: Vec<Item>,
}

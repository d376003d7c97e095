//! The RPCs between routers and nodes. Each request documents the type of its reply.

use serde::{Deserialize, Serialize};
use terse_format::{Field, Variant};

pub use crate::lease::{CatchUp, Renewal};
pub use crate::rpc_error::RpcError;
use crate::{
    Bloom, Cursor, LostChanges, Op, Query, Record,
    audit::Signature,
    changelog::HistoryRequest,
    clicks::{Batch, StatsRequest, Subject},
    lease::Entry,
    upgrade,
};
use terse_model::{
    GroupId, Index, Interval, Key, Length, Pattern, Position, RegistryCommand, RequestId, RouterId,
    Rule, RuleChange, registry::shard::Digests,
};

/// A request is a router's call to a node, on the service channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Reply: a `Result<Option<Record>, RpcError>` for each read, in order.
    Read(Vec<Read>),
    /// Reply: `Result<Vec<Outcome>, RpcError>`, in order.
    Write { range: GroupId, ops: Vec<Op> },
    /// Reply: a `Result<Renewal, RpcError>` for each group, in order. A feed index is that of the
    /// last change that the router has from the group's feed.
    Renew { router: RouterId, feed_indexes: Vec<(GroupId, Option<Index>)> },
    /// Reply: `Result<FilterReply, RpcError>`, from a replica that has applied `feed_index`.
    Filter { range: GroupId, feed_index: Index, max_bytes: u64 },
    /// Asks the meta group's leader for a block of up to `size` IDs.
    /// Reply: `Result<Option<Block>, RpcError>`, with `None` once the length is used up.
    Grant { length: Length, size: u64 },
    /// Reply: `Result<Range, RpcError>`, from this node's replica that owns the position. It shows
    /// a split before the directory does, and has no epoch.
    Locate(Position),
    /// Reply: `Option<Catalog>`, as this node has it, which may be out of date. There is none
    /// while a backup is being restored.
    Catalog,
    /// Reply: `Result<Digest, RpcError>`, of this node's replica.
    Digest(GroupId),
    /// Reply: `Result<ListPart, RpcError>`, for those of the ranges that this node leads. With
    /// `wait_for_leases`, the reply waits until every router has the changes that it shows.
    List {
        ranges: Vec<GroupId>,
        query: Query,
        after: Option<Cursor>,
        limit: u32,
        wait_for_leases: bool,
    },
    /// Reply: `Result<Result<(), RegistryError>, RpcError>`, once every router knows of it.
    ChangeRegistry {
        request: RequestId,
        command: RegistryCommand,
        #[serde(with = "Field::<2>")]
        by: Option<Signature>,
    },
    /// Reply: `Result<Result<RuleCounts, TooManyRules>, RpcError>`, once every router knows of it.
    SetRules(Vec<RuleChange>, #[serde(with = "Field::<2>")] Option<Signature>),
    /// Reply: `Result<RulePage, RpcError>`, from a replica of the meta group.
    Rules { after: Option<Pattern>, limit: u32, from: ReadFrom },
    /// Takes the place of [`Self::Clicks`] while the cluster's version is 1.
    ClickChunks { range: GroupId, batch: upgrade::clicks::Batch },
    /// Reply: `Result<StatsReply, RpcError>`, from the leader.
    Stats { range: GroupId, stats_request: StatsRequest },
    /// Reply: a `Result<u64, RpcError>` for each subject, in order: its clicks, as this replica has
    /// them.
    Totals(Vec<(GroupId, Subject)>),
    /// Reply: `Result<Vec<(u64, Key)>, RpcError>`: the most clicked links lately, with their
    /// clicks.
    Hottest { range: GroupId, limit: u32 },
    /// Reply: `Result<Status, RpcError>`, from any node, which asks all the others.
    Status,
    /// Reply: `Result<(), RpcError>`, from the meta group's leader, once all routers know of them.
    #[serde(with = "Variant::<2>")]
    Reinstate(LostChanges),
    /// Reply: `Result<Interval, RpcError>`, with the range's interval when it applied the batch.
    #[serde(with = "Variant::<2>")]
    Clicks((GroupId, Batch)),
    #[serde(with = "Variant::<2>")]
    History((GroupId, HistoryRequest)),
    /// Reply: `Result<RegistryPart, RpcError>`, from a replica of the meta group, or with `None`
    /// from any node's copy.
    #[serde(with = "Variant::<2>")]
    Registry((Digests, Option<ReadFrom>)),
    /// Reply: `Result<Vec<(u64, AuditEntry)>, RpcError>`, from the meta group's leader: some entries
    /// below this number, newest first, each with its number. It is empty only if there are none.
    #[serde(with = "Variant::<2>")]
    Audit(u64),
}

impl Request {
    /// Whether it may be sent again after an attempt whose outcome is unknown.
    pub fn may_repeat(&self) -> bool {
        match self {
            Self::Write { ops, .. } => ops.iter().all(Op::may_repeat),
            // It could undo what another admin has done meanwhile.
            Self::SetRules(..) => false,
            _ => true,
        }
    }
}

/// The reply to each [`Read`].
pub type ReadReply = Result<Option<Record>, RpcError>;

/// A read asks a range for the record of one key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Read {
    pub range: GroupId,
    pub key: Key,
    pub from: ReadFrom,
}

/// `ReadFrom` says which replicas may answer a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ReadFrom {
    /// Any replica that has applied this index may answer. Only "found" can be trusted, since
    /// creating a generated code leaves no trace in the feed.
    Applied(Index),
    /// Only the leader may answer, after a read barrier. The answer is linearizable.
    Leader,
}

/// A `FilterReply` carries a range's Bloom filter, unless that exceeds the router's size limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FilterReply {
    /// Holds every chosen code of `interval`.
    Filter {
        bloom: Bloom,
        interval: Interval,
    },
    TooLarge,
}

/// `RuleCounts` is the result of setting rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleCounts {
    pub changed: u64,
    /// The number of rules after the change.
    pub total: u64,
}

/// A `RulePage` holds rules sorted by pattern. A page with fewer than were requested is the last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RulePage {
    pub rules: Vec<Rule>,
    pub total: u64,
}

/// A digest is a hash of everything that a replica stored when it had applied `index`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Digest {
    pub index: Index,
    pub hash: u128,
}

/// A push is a one-way message from a leader to a router that holds its lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Push {
    Feed { group: GroupId, entry: Entry },
}

/// An ack is a one-way message with which a router confirms its feed index to a leader.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ack {
    Feed { router: RouterId, group: GroupId, feed_index: Index },
}

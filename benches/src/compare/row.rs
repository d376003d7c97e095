//! What is compared with what, and what Terse aims for.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

use crate::baseline::Baseline;
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Row {
    /// Cached redirects, against nginx with a static map
    Cached,
    /// Redirects with the router's cache off, against nginx + Lua + Redis
    Uncached,
    /// Random unknown codes, against Terse's own cached redirects
    Unknown,
    /// Single creates, against puts to 3-node etcd
    Creates,
}

#[derive(Clone, Copy)]
pub enum Side {
    Terse(Workload),
    Other(Baseline),
}

impl Row {
    pub fn workload(self) -> Workload {
        match self {
            Self::Cached => Workload::Hot,
            Self::Uncached => Workload::Cold,
            Self::Unknown => Workload::Miss,
            Self::Creates => Workload::Create,
        }
    }

    /// Ours, then its baseline.
    pub fn sides(self) -> [Side; 2] {
        let baseline = match self {
            Self::Cached => Side::Other(Baseline::NginxMap),
            Self::Uncached => Side::Other(Baseline::NginxLuaRedis),
            Self::Unknown => Side::Terse(Workload::Hot),
            Self::Creates => Side::Other(Baseline::Etcd),
        };
        [Side::Terse(self.workload()), baseline]
    }

    /// Our speed as a multiple of the baseline's.
    pub fn goal(self) -> f64 {
        match self {
            Self::Cached => 0.85,
            Self::Uncached => 1.0,
            Self::Unknown => 0.6,
            Self::Creates => 1.5,
        }
    }

    /// The share of visits that reach a node must stay under this.
    pub fn node_share_limit(self) -> Option<f64> {
        matches!(self, Self::Unknown).then_some(0.01)
    }

    /// Replicas work in parallel, which one core would hide.
    pub fn is_pinned(self) -> bool {
        !matches!(self, Self::Creates)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no row is hidden").get_name())
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terse(workload) => write!(f, "Terse, {}", workload.name()),
            Self::Other(baseline) => f.write_str(baseline.name()),
        }
    }
}

//! Formats the events of a history for reports.

use std::fmt;

use clap::ValueEnum;

use super::{
    Call, Change, Digest, Failure, Grant, Op, Outcome, Reply, TopologyOp, TopologyOpSpan, span,
};

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { client, router, call, outcome, .. } = self;
        let span = span(self.start, self.end);
        write!(f, "{span}  router {router} client {client:<3} {call} -> {outcome}")
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Generate { length, url } => write!(f, "generate {length} characters for {url}"),
            Self::Claim { code, url } => write!(f, "claim {code} for {url}"),
            Self::Edit { code, change: Change::Url(url), .. } => write!(f, "point {code} at {url}"),
            Self::Edit { code, change: Change::Disabled(true), .. } => write!(f, "disable {code}"),
            Self::Edit { code, change: Change::Disabled(false), .. } => write!(f, "enable {code}"),
            Self::Delete { code, .. } => write!(f, "delete {code}"),
            Self::Undo { code, to: None, .. } => write!(f, "undo {code}"),
            Self::Undo { code, to: Some(to), .. } => write!(f, "undo {code} to v{to}"),
            Self::Get { code } => write!(f, "get {code}"),
            Self::Visit { code } => write!(f, "visit {code}"),
        }?;
        self.if_match().map_or(Ok(()), |version| write!(f, " if v{version}"))
    }
}

impl<R: fmt::Display> fmt::Display for Outcome<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ok(reply) => reply.fmt(f),
            Self::Failed(failure) => write!(f, "failed: {failure}"),
            Self::Unknown(failure) => write!(f, "unknown: {failure}"),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Link { code, url, disabled, version } => {
                let version = version.map(|version| format!(" v{version}")).unwrap_or_default();
                write!(f, "{code}{version} {url}{}", if *disabled { " (disabled)" } else { "" })
            }
            Self::Deleted => f.write_str("204 deleted"),
            Self::Redirect { url, .. } => write!(f, "302 {url}"),
            Self::NotFound { .. } => f.write_str("404 not found"),
            Self::Taken => f.write_str("409 taken"),
            Self::Gone { .. } => f.write_str("410 gone"),
            Self::Outdated => f.write_str("412 outdated"),
        }?;
        f.write_str(if self.is_stale() { " (stale)" } else { "" })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "{status} {}", self.detail),
            None => f.write_str(&self.detail),
        }
    }
}

impl fmt::Display for TopologyOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no operation is hidden").get_name())
    }
}

impl fmt::Display for TopologyOpSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, splits, moves, abandoned_moves, faults_within, .. } = self;
        let (start, end) = (self.start.as_secs_f64(), self.end.as_secs_f64());
        write!(f, "{start:6.1} to {end:6.1} s  {op}")?;
        self.nodes.iter().try_for_each(|node| write!(f, " node-{node}"))?;
        write!(f, ": {splits} splits, {moves} moves, {abandoned_moves} abandoned, ")?;
        write!(f, "{faults_within} faults during it")?;
        f.write_str(if self.finished { "" } else { " (unfinished)" })
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { router, length, start, end, .. } = self;
        write!(f, "{router} was granted IDs {start}..{end} of length {length}")
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group, replica, index, digest } = self;
        write!(f, "{replica} holds {digest} for group {group} at index {index}")
    }
}

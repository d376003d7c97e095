//! Measures how available the cluster was, and how soon it recovered. It reports no violations.

use std::fmt;
use std::ops::Index;
use std::time::Duration;

use super::links::Links;
use crate::history::{Call, Failure, FaultSpan, History, Op, Reply};

/// A call that takes longer than this was delayed by more than a busy machine.
const SLOW: Duration = Duration::from_millis(500);

/// After a fault ends, its nodes need this long to start, connect and elect leaders.
pub(super) const RECOVERY_TIME: Duration = Duration::from_secs(3);

/// A `CallKind` is a class of call whose availability is reported separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Visit,
    GeneratedCreate,
    OtherChange,
    ApiRead,
}

/// `ByKind` holds one value for each [`CallKind`].
#[derive(Clone, Debug)]
pub struct ByKind<T>([T; CallKind::ALL.len()]);

/// A `Summary` covers the workload without the read-back. Only visits to created links count.
#[derive(Clone, Debug)]
pub struct Summary {
    pub availability: ByKind<Availability>,
    /// The share of answered visits that were marked stale, from 0 to 1.
    pub stale_share: f64,
    /// The visits made outside any fault and the first seconds after it.
    pub quiet_visits: Availability,
    /// The longest time in which no router answered any call of a kind.
    pub longest_stall: ByKind<Duration>,
    pub recoveries: Vec<Recovery>,
}

/// `Availability` counts calls by how they ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Availability {
    pub answered: usize,
    /// The router said that it could not serve the call.
    pub unavailable: usize,
    /// The router said nothing, as when it is itself dead or paused.
    pub silent: usize,
}

/// A `Recovery` says when the last call ended that a fault slowed or failed, or zero if none.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub fault: FaultSpan,
    /// Measured from the fault's start, for the calls made while it lasted.
    pub from_start: ByKind<Duration>,
    /// Measured from the fault's end, for the calls made before the next fault.
    pub from_end: ByKind<Duration>,
}

impl CallKind {
    pub const ALL: [Self; 4] =
        [Self::Visit, Self::GeneratedCreate, Self::OtherChange, Self::ApiRead];

    pub fn of(op: &Op) -> Self {
        match op.call {
            Call::Visit { .. } => Self::Visit,
            Call::Generate { .. } => Self::GeneratedCreate,
            Call::Claim { .. } | Call::Edit { .. } | Call::Delete { .. } | Call::Undo { .. } => {
                Self::OtherChange
            }
            Call::Get { .. } => Self::ApiRead,
        }
    }
}

impl<T> ByKind<T> {
    fn map<U>(&self, measure: impl FnMut(&T) -> U) -> ByKind<U> {
        ByKind(self.0.each_ref().map(measure))
    }
}

impl<T> Index<CallKind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: CallKind) -> &T {
        &self.0[kind as usize]
    }
}

impl Summary {
    pub(super) fn of(history: &History, links: &Links<'_>) -> Self {
        let counts = |op: &&Op| {
            !op.call.is_visit() || links.under(op).is_some_and(|l| l.created_before(op).is_some())
        };
        let of_kind = |kind| history.ops.iter().filter(move |op| CallKind::of(op) == kind);
        let ops = ByKind(CallKind::ALL.map(|kind| Vec::from_iter(of_kind(kind).filter(counts))));
        let availability = ops.map(|ops| Availability::of(ops));
        let stale =
            ops[CallKind::Visit].iter().filter(|op| op.reply().is_some_and(Reply::is_stale));
        let recovery = |fault| Recovery::of(fault, &history.faults, &ops);
        let is_quiet = |op: &&Op| {
            let misses = |it: &FaultSpan| op.end < it.start || it.end + RECOVERY_TIME < op.start;
            history.faults.iter().all(misses)
        };
        let quiet: Vec<_> = ops[CallKind::Visit].iter().copied().filter(is_quiet).collect();
        Self {
            quiet_visits: Availability::of(&quiet),
            stale_share: stale.count() as f64
                / availability[CallKind::Visit].answered.max(1) as f64,
            availability,
            longest_stall: ops.map(|ops| longest_stall(ops)),
            recoveries: history.faults.iter().map(recovery).collect(),
        }
    }
}

impl Availability {
    fn of(ops: &[&Op]) -> Self {
        let mut tally = Self::default();
        for op in ops {
            match op.outcome.failure() {
                None => tally.answered += 1,
                Some(Failure { status: None, .. }) => tally.silent += 1,
                Some(_) => tally.unavailable += 1,
            }
        }
        tally
    }

    pub fn calls(self) -> usize {
        self.answered + self.unavailable + self.silent
    }

    pub fn failed(self) -> usize {
        self.unavailable + self.silent
    }

    /// Returns the share of calls that were answered, from 0 to 1.
    pub fn share(self) -> f64 {
        self.answered as f64 / self.calls().max(1) as f64
    }
}

impl Recovery {
    fn of(fault: &FaultSpan, faults: &[FaultSpan], ops: &ByKind<Vec<&Op>>) -> Self {
        let later = faults.iter().map(|other| other.start).filter(|start| *start > fault.end);
        // A fault is to blame for the calls that it catches under way, unless already slow.
        let next = later.min().map_or(Duration::MAX, |start| start.saturating_sub(SLOW));
        let earliest = fault.start.saturating_sub(SLOW);
        let last_affected = |since: Duration, begun_before| {
            ops.map(|ops| {
                let hit = ops.iter().filter(|op| (earliest..begun_before).contains(&op.start));
                let hit = hit.filter(|op| op.reply().is_none() || op.latency() > SLOW);
                hit.map(|op| op.end.saturating_sub(since)).max().unwrap_or_default()
            })
        };
        Self {
            fault: fault.clone(),
            from_start: last_affected(fault.start, fault.end),
            from_end: last_affected(fault.end, next),
        }
    }
}

fn longest_stall(ops: &[&Op]) -> Duration {
    let mut times: Vec<_> = ops.iter().filter(|op| op.reply().is_some()).map(|op| op.end).collect();
    times.extend(ops.iter().map(|op| op.start).min());
    times.extend(ops.iter().map(|op| op.end).max());
    times.sort_unstable();
    times.array_windows().map(|[earlier, later]| *later - *earlier).max().unwrap_or_default()
}

impl fmt::Display for CallKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Visit => "visits",
            Self::GeneratedCreate => "generated creates",
            Self::OtherChange => "other changes",
            Self::ApiRead => "API reads",
        })
    }
}

/// A table with a column for each kind.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |cell: &dyn Fn(CallKind) -> String, label: &str| {
            CallKind::ALL.into_iter().try_for_each(|kind| write!(f, "{:>18}", cell(kind)))?;
            writeln!(f, "  {label}")
        };
        let (tally, seconds) = (&self.availability, Duration::as_secs_f64);
        row(&|kind| kind.to_string(), "")?;
        row(&|kind| tally[kind].calls().to_string(), "calls")?;
        row(&|kind| format!("{:.2}%", 100.0 * tally[kind].share()), "answered")?;
        row(&|kind| tally[kind].unavailable.to_string(), "got 503 or 429")?;
        row(&|kind| tally[kind].silent.to_string(), "got nothing")?;
        row(&|kind| format!("{:.1} s", seconds(&self.longest_stall[kind])), "longest stall")?;
        for Recovery { fault, from_start, from_end } in &self.recoveries {
            let FaultSpan { name, start, end, .. } = fault;
            let cell = |kind| {
                format!("{:.1} / {:.1} s", seconds(&from_start[kind]), seconds(&from_end[kind]))
            };
            row(&cell, &format!("{name} ({:.1} to {:.1} s)", seconds(start), seconds(end)))?;
        }
        if !self.recoveries.is_empty() {
            writeln!(f, "Times to recover are from a fault's start / from its end.")?;
        }
        let (failed, quiet) = (self.quiet_visits.failed(), self.quiet_visits.calls());
        writeln!(f, "{failed} of {quiet} visits failed with no fault in force or just ended.")?;
        write!(f, "{:.2}% of the answers to visits were marked stale.", 100.0 * self.stale_share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::script::history;

    #[test]
    fn measures_an_outage() {
        let seconds = Duration::from_secs;
        let mut history = history(
            "0-0 visit = failed; 1-1 claim a = a v1; 2-2 visit = a; 11-11 visit = a stale;
             10-12 edit b = failed; 11-13 edit c = c v2; 15-15 edit d = d v3;
             19-21 get = d v3; 29.9-39 get = failed",
        );
        let fault =
            |start, end| FaultSpan { name: "kill".into(), start, end, ..FaultSpan::default() };
        history.faults = vec![fault(seconds(10), seconds(20)), fault(seconds(30), seconds(40))];
        let summary = Summary::of(&history, &Links::of(&history));

        assert_eq!(summary.availability[CallKind::Visit].share(), 1.0);
        assert_eq!(summary.availability[CallKind::OtherChange].share(), 0.75);
        assert_eq!(summary.stale_share, 0.5);
        assert_eq!(summary.quiet_visits, Availability { answered: 1, ..Availability::default() });
        assert_eq!(summary.longest_stall.0, [9, 0, 12, 18].map(seconds));
        assert_eq!(summary.recoveries[0].from_start.0, [0, 0, 3, 11].map(seconds));
        assert_eq!(summary.recoveries[0].from_end.0, [0, 0, 0, 1].map(seconds));
    }
}

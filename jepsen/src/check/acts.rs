//! Each change to the cluster really took place, and met a fault.

use super::Violation;
use crate::history::{Act, ActSpan};

pub(super) fn happened(acts: &[ActSpan]) -> Vec<Violation> {
    let objection = |span: &ActSpan| {
        let lack = match span.act {
            _ if !span.finished => "did not finish",
            Act::Split if span.splits == 0 => "split no range",
            Act::Join | Act::Drain | Act::Wipe | Act::LoseZone if span.moves == 0 => {
                "moved nothing"
            }
            _ if span.faults_within == 0 => "met no fault in its midst",
            _ => return None,
        };
        Some(Violation::unchecked(format!("the act {} {lack}", span.act)).citing([span]))
    };
    acts.iter().filter_map(objection).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_act_must_finish_do_its_work_and_meet_a_fault() {
        let passes = |act, finished, splits, moves, faults_within| {
            let (nodes, start, end) = (Vec::new(), Duration::ZERO, Duration::ZERO);
            let abandoned_moves = 1;
            let span = ActSpan {
                act,
                nodes,
                start,
                end,
                finished,
                splits,
                moves,
                abandoned_moves,
                faults_within,
            };
            happened(&[span]).is_empty()
        };
        assert!(passes(Act::Join, true, 0, 1, 1));
        assert!(!passes(Act::Join, false, 0, 1, 1));
        assert!(!passes(Act::Join, true, 1, 0, 1));
        assert!(!passes(Act::Join, true, 0, 1, 0));
        assert!(passes(Act::Split, true, 1, 0, 1) && !passes(Act::Split, true, 0, 1, 1));
        assert!(passes(Act::Restart, true, 0, 0, 1) && !passes(Act::Restart, true, 0, 0, 0));
    }
}

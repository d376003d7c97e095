//! How many nodes a run begins with, and the order of its acts.

use anyhow::{Context, Result};
use rand::{Rng, seq::SliceRandom};

use crate::history::Act;

/// Three replicas need three nodes, also after one has been drained or lost with its zone.
const NODES_TO_SPARE_ONE: usize = 4;

/// Most draws work, unless none can.
const MAX_DRAWS: usize = 100;

pub fn draw(wanted: &[Act], nodes: Option<usize>, rng: &mut impl Rng) -> Result<(usize, Vec<Act>)> {
    let draw = |_| {
        let mut acts = wanted.to_vec();
        acts.shuffle(rng);
        // After a join the ranges are too many to outgrow their size soon.
        acts.sort_by_key(|act| *act != Act::Split);
        (nodes.unwrap_or(rng.random_range(3..=5)), acts)
    };
    let found = (0..MAX_DRAWS).map(draw).find(|(nodes, acts)| is_possible(*nodes, acts));
    found.context("too few nodes: a drain or a lost zone must leave three")
}

fn is_possible(mut nodes: usize, acts: &[Act]) -> bool {
    acts.iter().all(|act| {
        let spares_one = nodes >= NODES_TO_SPARE_ONE;
        nodes = nodes + usize::from(*act == Act::Join) - usize::from(*act == Act::Drain);
        spares_one || !matches!(act, Act::Drain | Act::LoseZone)
    })
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn three_nodes_must_grow_before_they_can_lose_one() {
        let acts = [Act::Drain, Act::LoseZone, Act::Join, Act::Split];
        for seed in 0..30 {
            let (_, order) = draw(&acts, Some(3), &mut StdRng::seed_from_u64(seed)).unwrap();
            assert_eq!(order, [Act::Split, Act::Join, Act::LoseZone, Act::Drain]);
        }
        assert!(draw(&[Act::Drain], Some(3), &mut StdRng::seed_from_u64(0)).is_err());
    }
}

//! Which faults come when. It follows from the seed alone.

use std::{ops::Range, time::Duration};

use rand::{Rng, seq::IndexedRandom};

use super::Kind;

/// Milliseconds between rounds: from too few for the cluster to recover, to enough.
const CALM: Range<u64> = 1000..5000;

/// Most faults outlast an election and a lease, so that a new leader acknowledges changes while
/// the old one's routers are still in the dark. The rest end in the midst of that.
const LONG_FAULT: Range<u64> = 4000..7000;
const SHORT_FAULT: Range<u64> = 200..3000;

/// For a damaged node to start, lead again and be asked.
const AFTER_DAMAGE: Duration = Duration::from_secs(6);

/// A calm, then one fault or two that overlap.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub calm: Duration,
    pub episodes: Vec<Episode>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub kind: Kind,
    /// Picks the victims.
    pub seed: u64,
    /// Counted from the end of the calm.
    pub span: Range<Duration>,
}

impl Round {
    fn length(&self) -> Duration {
        self.calm + self.episodes.iter().map(|episode| episode.span.end).max().unwrap_or_default()
    }
}

/// Rounds that take `duration`, or as little more as it takes to finish the last.
pub fn draw(kinds: &[Kind], duration: Duration, rng: &mut impl Rng) -> Vec<Round> {
    let healable: Vec<_> = kinds.iter().copied().filter(|&kind| kind != Kind::Damage).collect();
    // A damaged node may be lost for good, and with it the end of the run's comparison.
    let damages = kinds.contains(&Kind::Damage) && (healable.is_empty() || rng.random_ratio(1, 4));
    let mut left = if damages { duration.saturating_sub(AFTER_DAMAGE) } else { duration };
    let mut rounds = Vec::new();
    while let Some(&kind) = healable.choose(rng).filter(|_| !left.is_zero()) {
        let round = round(kind, &healable, rng);
        left = left.saturating_sub(round.length());
        rounds.push(round);
    }
    if damages {
        let span = Duration::ZERO..AFTER_DAMAGE;
        let episodes = vec![Episode { kind: Kind::Damage, seed: rng.random(), span }];
        rounds.push(Round { calm: left.max(milliseconds(CALM, rng)), episodes });
    }
    rounds
}

pub fn round(kind: Kind, kinds: &[Kind], rng: &mut impl Rng) -> Round {
    let mut episodes = vec![episode(kind, Duration::ZERO, rng)];
    // These two turn the same knob, although a node can start on a disk that is only nearly full.
    let fills = |kind| matches!(kind, Kind::NearlyFull | Kind::FullDisk);
    let may_overlap =
        |other: &&Kind| other.layer() != kind.layer() && !(fills(kind) && fills(**other));
    let others: Vec<_> = kinds.iter().filter(may_overlap).collect();
    if let Some(&&other) = others.choose(rng).filter(|_| rng.random()) {
        let start = episodes[0].span.end.mul_f64(rng.random());
        episodes.push(episode(other, start, rng));
    }
    Round { calm: milliseconds(CALM, rng), episodes }
}

fn episode(kind: Kind, start: Duration, rng: &mut impl Rng) -> Episode {
    let lengths = if rng.random_ratio(3, 4) { LONG_FAULT } else { SHORT_FAULT };
    Episode { kind, seed: rng.random(), span: start..start + milliseconds(lengths, rng) }
}

fn milliseconds(range: Range<u64>, rng: &mut impl Rng) -> Duration {
    Duration::from_millis(rng.random_range(range))
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;

    fn kinds_in(seed: u64) -> Vec<Kind> {
        let rounds = draw(Kind::all(), Duration::from_secs(60), &mut StdRng::seed_from_u64(seed));
        rounds.iter().flat_map(|round| &round.episodes).map(|episode| episode.kind).collect()
    }

    #[test]
    fn thirty_seeds_reach_every_kind_and_damage_comes_only_last() {
        let runs: Vec<_> = (0..30).map(kinds_in).collect();
        for kind in Kind::all() {
            assert!(runs.iter().any(|run| run.contains(kind)), "{kind} never came");
        }
        assert!(runs.iter().all(|run| !run[..run.len() - 1].contains(&Kind::Damage)));
    }
}

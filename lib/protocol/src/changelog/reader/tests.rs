use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;
use crate::changelog::RangeClock;

/// A change names its link's position and version.
type Change = (u64, u32);

struct Range {
    interval: Interval,
    clock: RangeClock,
    log: Vec<Logged<Change>>,
    trimmed: Trimmed,
}

/// Ranges with wrong clocks, which write and split between any two replies.
struct Ring {
    ranges: Vec<Range>,
    versions: [u32; 16],
    random: SmallRng,
    is_busy: bool,
    closes: usize,
}

impl Ring {
    fn new(seed: u64) -> Self {
        let (clock, log, trimmed) = Default::default();
        let ranges = vec![Range { interval: Interval::RING, clock, log, trimmed }];
        let random = SmallRng::seed_from_u64(seed);
        Self { ranges, versions: [0; 16], random, is_busy: true, closes: 0 }
    }

    fn step(&mut self) {
        let link = self.random.random_range(0..16u64);
        let range = self.ranges.iter_mut().find(|it| it.interval.contains(Position(link << 60)));
        let range = range.unwrap();
        if self.random.random_ratio(1, 20) {
            let (lower, interval) = range.interval.halves().unwrap();
            let (clock, (log, trimmed)) = (range.clock, Default::default());
            range.interval = lower;
            return self.ranges.push(Range { interval, clock, log, trimmed });
        }
        range.clock.advance(WallTime(self.random.random_range(0..1000)), HybridTime(0));
        let time = range.clock.tick();
        for index in 0..self.random.random_range(1..40) {
            self.versions[link as usize] += 1;
            let place = Place { time, range: range.interval.first, index };
            let change = (link, self.versions[link as usize]);
            range.log.push(Logged { place, at: range.clock.wall, change });
        }
    }

    fn reply(&mut self, first: Position, query: LogQuery) -> LogPage<Change> {
        while self.is_busy && self.random.random_ratio(1, 3) {
            self.step();
        }
        let range = self.ranges.iter_mut().find(|it| it.interval.first == first).unwrap();
        self.closes += usize::from(range.clock.closed < query.close);
        range.clock.advance(WallTime(0), query.close);
        let (closed, limit) = (range.clock.closed, query.limit as usize);
        let later = range.log.iter().filter(|it| it.place > query.after);
        let changes = Vec::from_iter(later.take(limit).cloned());
        let reached = match changes.last() {
            _ if changes.len() < limit => Place::end_of(closed).max(query.after),
            last => last.map_or(query.after, |last| last.place),
        };
        let (interval, trimmed, start) = (range.interval, range.trimmed, query.after.time);
        let knows_start =
            start <= trimmed.place.time || range.log.iter().any(|it| it.place.time == start);
        LogPage { interval, changes, reached, closed, trimmed, knows_start }
    }

    fn read(&mut self, after: Place, limit: usize) -> Result<ChangesPage<Change>, Gap> {
        let mut reader = LogReader::new(&[Position(0)], after, limit);
        while let queries = reader.queries()
            && !queries.is_empty()
        {
            queries.into_iter().for_each(|(first, query)| reader.add(self.reply(first, query)));
        }
        reader.finish()
    }
}

#[test]
fn every_change_is_read_once_and_in_order_through_splits_and_wrong_clocks() {
    for seed in 0..100 {
        let (mut ring, mut seen, mut after) = (Ring::new(seed), [0; 16], Place::default());
        for round in 0.. {
            ring.is_busy = round < 15;
            let (acknowledged, limit) = (ring.versions, ring.random.random_range(1..200));
            let page = ring.read(after, limit).unwrap();
            assert!(page.changes.len() <= limit);
            for Logged { change: (link, version), .. } in &page.changes {
                seen[*link as usize] += 1;
                assert_eq!(seen[*link as usize], *version, "seed {seed}");
            }
            after = page.next;
            if !page.has_more() {
                assert!(seen.iter().zip(acknowledged).all(|(seen, made)| *seen >= made), "{seed}");
                if !ring.is_busy {
                    break;
                }
            }
        }
        assert_eq!(seen, ring.versions, "seed {seed}");
        let closes = ring.closes;
        assert_eq!(ring.read(after, 10).unwrap().changes, []);
        assert_eq!(ring.closes, closes, "an idle cluster is read without a write");
    }
}

#[test]
fn a_closed_time_has_no_later_change_before_it() {
    let mut ring = Ring::new(1);
    (0..200).for_each(|_| ring.step());
    let until = ring.read(Place::default(), 0).unwrap().until;
    assert!(ring.ranges.len() > 1 && ring.ranges.iter().all(|it| it.clock.closed >= until));
}

#[test]
fn a_cursor_before_trimmed_entries_or_after_all_clocks_is_refused() {
    let mut ring = Ring::new(2);
    (0..50).for_each(|_| ring.step());
    let place = ring.ranges[0].log.remove(0).place;
    ring.ranges[0].trimmed = Trimmed { place, at: WallTime(0) };
    assert_eq!(ring.read(Place::default(), 10), Err(Gap::Trimmed(place)));
    assert!(ring.read(place, 10).is_ok());
    assert!(matches!(ring.read(Place::end_of(HybridTime(1 << 60)), 10), Err(Gap::RolledBack(_))));
}

#[test]
fn a_cursor_from_before_a_rollback_is_refused_after_the_clocks_have_passed_it() {
    let mut ring = Ring::new(2);
    (0..50).for_each(|_| ring.step());
    let cursor = ring.read(Place::default(), 10).unwrap().next;
    assert!(ring.read(cursor, 10).is_ok());
    ring.ranges.iter_mut().for_each(|it| it.log.retain(|it| it.place.time != cursor.time));
    let Err(Gap::RolledBack(later)) = ring.read(cursor, 10) else { panic!("it was accepted") };
    assert_eq!(later.time, cursor.time);
    assert!(!ring.read(later, 10).unwrap().changes.is_empty());
}

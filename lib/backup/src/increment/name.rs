//! The names of increments, from which a listing alone shows how they follow each other.

use std::time::Duration;

use jiff::Timestamp;

/// An increment of level 0 was taken from the cluster. One of level 1, 2 or 3 is the merge of those
/// that began in one minute, one hour or one day.
pub(crate) const LEVEL_SPANS: [Duration; 4] =
    [Duration::ZERO, Duration::from_mins(1), Duration::from_hours(1), Duration::from_hours(24)];

/// What the names of an increment's files say about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub began_at: Timestamp,
    pub chain: u32,
    pub level: usize,
    /// It covers the times of the changelog after `after` and up to `until`. They may be equal.
    pub after: u64,
    pub until: u64,
    /// The time of the merge, if it is one.
    pub written_at: Timestamp,
    /// It is random, so that no file is ever overwritten.
    pub run: u32,
}

impl Name {
    pub(crate) fn with(&self, extension: &str) -> String {
        let Self { began_at, chain, level, after, until, written_at, run } = self;
        let [began, written] = [began_at, written_at].map(|time| time.as_millisecond());
        let span = format!("{after:x}-{until:x}");
        format!("increments/{began}-{chain}-{level}-{span}-{written}-{run:08x}.{extension}")
    }

    pub(crate) fn document(&self) -> String {
        self.with("json")
    }

    /// Returns the name and the extension of a file that [`Self::with`] has named.
    pub(crate) fn parse(file: &str) -> Option<(Self, &str)> {
        let (stem, extension) = file.split_once('/')?.1.split_once('.')?;
        let [began, chain, level, after, until, written, run] = *Vec::from_iter(stem.split('-'))
        else {
            return None;
        };
        let time = |millis: &str| Timestamp::from_millisecond(millis.parse().ok()?).ok();
        let name = Self {
            began_at: time(began)?,
            written_at: time(written)?,
            chain: chain.parse().ok()?,
            level: level.parse().ok().filter(|level| *level < LEVEL_SPANS.len())?,
            after: u64::from_str_radix(after, 16).ok()?,
            until: u64::from_str_radix(until, 16).ok()?,
            run: u32::from_str_radix(run, 16).ok()?,
        };
        (name.with(extension) == file).then_some((name, extension))
    }

    /// Orders the increments of one chain by how far they reach.
    pub(crate) fn end(&self) -> (u64, Timestamp) {
        (self.until, self.began_at)
    }
}

/// Returns the fewest of `names` that lead without a gap from `start` to as late an end as they can.
/// `names` are of one chain, and sorted by `after`. Increments overlap when some have been merged,
/// or when two commands wrote at once.
pub(crate) fn cover(names: &[Name], start: (u64, Timestamp)) -> Vec<Name> {
    let (mut rest, mut cover) = (names, Vec::<Name>::new());
    loop {
        let end = cover.last().map_or(start, Name::end);
        let within_reach;
        (within_reach, rest) = rest.split_at(rest.partition_point(|name| name.after <= end.0));
        match within_reach.iter().max_by_key(|name| (name.end(), name.level)) {
            Some(furthest) if furthest.end() > end => cover.push(*furthest),
            _ => return cover,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(after: u64, until: u64, second: i64) -> Name {
        let began_at = Timestamp::from_second(second).unwrap();
        Name { began_at, chain: 2, level: 0, after, until, written_at: began_at, run: 7 }
    }

    #[test]
    fn a_name_is_read_back_and_other_files_are_not_taken_for_ours() {
        let own = name(0x1f, 0x2e, 3);
        assert_eq!(own.document(), "increments/3000-2-0-1f-2e-3000-00000007.json");
        assert_eq!(Name::parse(&own.with("zst")), Some((own, "zst")));
        assert_eq!(Name::parse("increments/notes.txt"), None);
        assert_eq!(Name::parse("increments/3000-2-9-1f-2e-3000-00000007.json"), None);
    }

    #[test]
    fn a_cover_takes_merges_and_the_last_idle_increment_and_stops_at_a_gap() {
        let names = [
            name(10, 20, 1),
            name(10, 30, 2),
            name(20, 30, 2),
            name(30, 30, 3),
            name(30, 30, 4),
            name(40, 50, 5),
        ];
        let from = |time| cover(&names, (time, Timestamp::UNIX_EPOCH));
        assert_eq!(from(15), [names[1], names[4]]);
        assert_eq!(from(5), []);
        assert_eq!(from(40), [names[5]]);
    }
}

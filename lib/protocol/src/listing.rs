//! Listings that span ranges, by scatter-gather. Each node returns the first items of the ranges
//! that it leads, and the router merges them.

use serde::{Deserialize, Serialize};
use terse_format::{Field, Variant};
use unicode_normalization::UnicodeNormalization;

use crate::{AuxKind, Item, rpc_error::RpcError};
use terse_model::{DomainId, GroupId, Interval, Key, Link, OwnerId, Position, Tag};

/// A query says which items to list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Query {
    /// Lists links, newest first.
    Links(Selection),
    /// Lists auxiliary records, by position.
    AuxRecords(AuxKind),
    /// Lists links by position.
    #[serde(with = "Variant::<2>")]
    RangeScan(RangeScan),
    /// Lists the last versions of deleted links that are still kept, the last deleted first.
    #[serde(with = "Variant::<2>")]
    Deleted(Selection),
    /// Lists each range's counters of these owners' links, in one page.
    #[serde(with = "Variant::<2>")]
    LinkCounts(Vec<OwnerId>),
}

/// A range scan reads links in the order in which they are stored. For each link that it passes, it
/// costs a small fraction of what the index does, but it also passes those that are not selected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RangeScan {
    pub selection: Selection,
    /// The last position to read.
    pub last: Position,
}

/// A selection matches the links that meet every given condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub owner: Option<OwnerId>,
    pub tag: Option<Tag>,
    pub domain: Option<DomainId>,
    pub words: Words,
    /// The domains to which the caller's key is limited.
    #[serde(with = "Field::<2>")]
    pub among: Option<Box<[DomainId]>>,
}

/// Each of these search words must occur, in any case, in a link's code, URL, title or tags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Words(Vec<String>);

impl Words {
    /// The text is limited because each scanned link is searched for every word.
    pub const MAX_BYTES: usize = 256;

    /// Splits a text into words, or returns `None` if it is too long.
    pub fn parse(text: &str) -> Option<Self> {
        let words = || fold(text).split_whitespace().map(str::to_owned).collect();
        (text.len() <= Self::MAX_BYTES).then(|| Self(words()))
    }
}

fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfc().collect() }
}

impl Selection {
    pub fn includes_domain(&self, domain: DomainId) -> bool {
        self.domain.is_none_or(|wanted| wanted == domain)
            && self.among.as_ref().is_none_or(|domains| domains.contains(&domain))
    }

    pub fn matches(&self, key: &Key, link: &Link) -> bool {
        let has_words = || {
            let url = link.destination.as_str();
            let readable = percent_encoding::percent_decode_str(url).decode_utf8_lossy();
            let title = link.options.title.as_deref().unwrap_or_default();
            let mut parts = vec![key.code.as_str(), url, &readable, title];
            parts.extend(link.options.tags.iter().map(Tag::as_str));
            let text = fold(&parts.join(" "));
            self.words.0.iter().all(|word| text.contains(word))
        };
        self.owner.is_none_or(|owner| owner == link.owner)
            && self.includes_domain(key.domain)
            && self.tag.as_ref().is_none_or(|tag| link.options.tags.contains(tag))
            && (self.words.0.is_empty() || has_words())
    }
}

/// A cursor is a place in a listing. It depends only on its item, so it survives splits and moves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor(pub Vec<u8>);

impl Cursor {
    /// Returns the place in a [`RangeScan`] before the first link at `position`.
    pub fn before(position: Position) -> Self {
        Self(position.0.to_be_bytes().into())
    }

    /// Returns the position that a [`RangeScan`] has reached.
    pub fn position(&self) -> Position {
        Position(self.0.first_chunk().copied().map_or(0, u64::from_be_bytes))
    }
}

/// A `ListPart` is one node's part of a listing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListPart {
    /// The intervals that the answering ranges owned throughout the scan.
    pub covered: Vec<(GroupId, Interval)>,
    pub refused: Vec<(GroupId, RpcError)>,
    /// The items in the listing's order.
    pub items: Vec<(Cursor, Item)>,
    /// The last place that the node scanned, if it stopped early.
    pub horizon: Option<Cursor>,
}

/// A `Merge` accumulates the parts of a listing.
#[derive(Debug, Default)]
pub struct Merge {
    covered: Vec<Interval>,
    items: Vec<(Cursor, Item)>,
    horizon: Option<Cursor>,
}

impl Merge {
    pub fn add(&mut self, part: ListPart) {
        self.covered.extend(part.covered.into_iter().map(|(_, interval)| interval));
        self.covered.sort_by_key(|interval| interval.first);
        self.items.extend(part.items);
        self.horizon = self.horizon.take().into_iter().chain(part.horizon).min();
    }

    /// Returns the intervals that no part has covered yet.
    pub fn gaps(&self) -> Vec<Interval> {
        let (mut gaps, mut next) = (Vec::new(), Some(0));
        for covered in &self.covered {
            let Some(first) = next else { break };
            if first < covered.first.0 {
                gaps.push(Interval { first: Position(first), last: Position(covered.first.0 - 1) });
            }
            next = covered.last.0.checked_add(1).map(|after| after.max(first));
        }
        gaps.extend(next.map(|first| Interval { first: Position(first), ..Interval::RING }));
        gaps
    }

    /// Returns the first `limit` items, and a cursor if there may be more. Call it once there are
    /// no gaps.
    pub fn finish(self, limit: usize) -> (Vec<Item>, Option<Cursor>) {
        let Self { mut items, mut horizon, .. } = self;
        // Past the nearest horizon, some node's items are missing.
        items.retain(|(place, _)| horizon.as_ref().is_none_or(|horizon| place <= horizon));
        items.sort_by(|(a, _), (b, _)| a.cmp(b));
        // A range that split meanwhile may have been covered twice.
        items.dedup_by(|(a, _), (b, _)| a == b);
        if items.len() > limit {
            items.truncate(limit);
            horizon = items.last().map(|(place, _)| place.clone());
        }
        (items.into_iter().map(|(_, item)| item).collect(), horizon)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use terse_model::{Code, Destination, DestinationRules, Pattern, Rule, RuleAction, WallTime};

    fn item(n: u8) -> Item {
        let pattern = Pattern::parse(&format!("n{n}.example")).unwrap();
        Item::Rule(Rule { pattern, action: RuleAction::Block })
    }

    #[test]
    fn a_search_needs_every_word_in_any_field_and_case() {
        let url = Destination::parse("example.com/Größe", &DestinationRules::default()).unwrap();
        let mut link = Link::new(url, OwnerId::ADMIN, WallTime(0));
        link.options.title = Some("Spring Sale".into());
        link.options.tags.push(Tag::parse("Print").unwrap());
        let key = Key::on_default_domain(Code::parse("Flyer").unwrap());
        let finds = |text: &str| {
            let words = Words::parse(text).unwrap();
            Selection { words, ..Selection::default() }.matches(&key, &link)
        };
        assert!(["", "sale SPRING", "GRÖßE", "%c3%b6", "flyer print"].into_iter().all(finds));
        assert!(!["sale autumn", "springsale", "%%"].into_iter().any(finds));
    }

    proptest! {
        #[test]
        fn gaps_are_what_no_part_covers(spans in prop::collection::vec((0..20u64, 0..6u64), 0..8)) {
            let interval =
                |&(first, more)| Interval { first: Position(first), last: Position(first + more) };
            let covered: Vec<_> = spans.iter().map(|span| (GroupId(1), interval(span))).collect();
            let mut merge = Merge::default();
            merge.add(ListPart { covered: covered.clone(), ..ListPart::default() });
            for position in (0..30).chain([u64::MAX]).map(Position) {
                prop_assert_ne!(
                    merge.gaps().iter().any(|gap| gap.contains(position)),
                    covered.iter().any(|(_, interval)| interval.contains(position))
                );
            }
        }

        /// Nodes hold any of the items, some twice, and each stops when it likes.
        #[test]
        fn pages_hold_every_item_once_and_in_order(
            holders in prop::collection::vec(1..8u8, 0..60),
            budgets: [u8; 3],
            limit in 1..9usize,
        ) {
            let (mut listed, mut after) = (Vec::new(), None);
            loop {
                let mut merge = Merge::default();
                for (node, budget) in budgets.into_iter().enumerate() {
                    let held = (0..).zip(&holders).filter(|(_, nodes)| *nodes >> node & 1 == 1);
                    let held = held.map(|(n, _)| (Cursor(vec![n]), item(n)));
                    let mut held = held.filter(|(place, _)| Some(place) > after.as_ref());
                    let items: Vec<_> = held.by_ref().take(usize::from(budget % 9) + 1).collect();
                    let horizon = held.next().and(items.last()).map(|(place, _)| place.clone());
                    merge.add(ListPart { items, horizon, ..ListPart::default() });
                }
                let page;
                (page, after) = merge.finish(limit);
                prop_assert!(page.len() <= limit);
                listed.extend(page);
                if after.is_none() {
                    break;
                }
            }
            prop_assert_eq!(listed, (0..holders.len() as u8).map(item).collect::<Vec<_>>());
        }
    }
}

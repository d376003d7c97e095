//! The subjects for which clicks are counted, and their encoded names.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::pack::{Malformed, Reader, push_number};
use crate::Record;
use terse_model::{Code, DomainId, Key, OwnerId, Position, RequestId, Tag};

/// An incarnation distinguishes the links that have had one alias, so that none inherits clicks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation(pub u32);

impl Incarnation {
    pub const FIRST: Self = Self(0);

    pub fn of(record: &Record) -> Self {
        record.revived_by.map_or(Self::FIRST, Self::begun_by)
    }

    /// Returns `None` for a tombstone.
    pub fn of_link(record: &Record) -> Option<Self> {
        record.link().map(|_| Self::of(record))
    }

    /// Returns the incarnation of a link with which `request` has replaced a tombstone.
    pub fn begun_by(request: RequestId) -> Self {
        Self((request.0 as u32).max(1))
    }
}

/// A subject is something whose clicks are counted: a link, an owner or one of an owner's tags.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    Link(Key, Incarnation),
    Owner(OwnerId),
    Tag(OwnerId, Tag),
}

const LINK: u64 = 0;
const LATER_LINK: u64 = 1;
const OWNER: u64 = 2;
const TAG: u64 = 3;

/// Owners and tags are hashed with this seed. No domain has it as its ID, so no link uses it.
const OWNER_SEED: u64 = u64::MAX;

impl Subject {
    /// Returns the position at which its clicks are stored, which for a link is the link's own.
    pub fn position(&self) -> Position {
        match self {
            Self::Link(key, _) => key.position(),
            _ => Position(xxh3_64_with_seed(&self.name(), OWNER_SEED)),
        }
    }

    /// Returns the bytes of its [`Name`].
    pub fn name(&self) -> Vec<u8> {
        let mut name = Vec::with_capacity(16);
        match self {
            Self::Link(key, incarnation) => Self::write_link(key, *incarnation, &mut name),
            Self::Owner(owner) => push_number(&mut name, u64::from(owner.0) << 2 | OWNER),
            Self::Tag(owner, tag) => {
                push_number(&mut name, u64::from(owner.0) << 2 | TAG);
                name.extend(tag.as_str().as_bytes());
            }
        }
        name
    }

    /// Appends a link's name.
    pub fn write_link(key: &Key, incarnation: Incarnation, name: &mut Vec<u8>) {
        let kind = if incarnation == Incarnation::FIRST { LINK } else { LATER_LINK };
        push_number(name, u64::from(key.domain.0) << 2 | kind);
        if kind == LATER_LINK {
            name.extend(incarnation.0.to_le_bytes());
        }
        name.extend_from_slice(key.code.as_str().as_bytes());
    }
}

/// A name is an encoded subject: a number, which is four times its domain or owner plus its kind;
/// four bytes of its incarnation, unless that is the first; and its code or tag. IDs have 32
/// bits, so the numbers from 2^34 are free for other kinds, such as totals over all owners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name<'a>(pub &'a [u8]);

impl<'a> Name<'a> {
    #[inline]
    fn parts(self) -> Result<(u64, u32, Incarnation, &'a [u8]), Malformed> {
        let mut reader = Reader(self.0);
        let number = reader.number()?;
        let (kind, id) = (number & 3, u32::try_from(number >> 2).map_err(|_| Malformed)?);
        let incarnation = if kind == LATER_LINK { u32::from_le_bytes(reader.array()?) } else { 0 };
        Ok((kind, id, Incarnation(incarnation), reader.0))
    }

    pub fn is_link(self) -> bool {
        matches!(self.parts(), Ok((LINK | LATER_LINK, ..)))
    }

    /// Returns the same position as [`Subject::position`].
    #[inline]
    pub fn position(self) -> Result<Position, Malformed> {
        Ok(Position(match self.parts()? {
            (LINK | LATER_LINK, domain, _, code) => xxh3_64_with_seed(code, domain.into()),
            _ => xxh3_64_with_seed(self.0, OWNER_SEED),
        }))
    }

    pub fn subject(self) -> Result<Subject, Malformed> {
        let (kind, id, incarnation, text) = self.parts()?;
        let text = str::from_utf8(text).map_err(|_| Malformed)?;
        Ok(match kind {
            OWNER => Subject::Owner(OwnerId(id)),
            TAG => Subject::Tag(OwnerId(id), Tag::from_stored(text)),
            _ => Subject::Link(
                Key { domain: DomainId(id), code: Code::from_stored(text) },
                incarnation,
            ),
        })
    }
}

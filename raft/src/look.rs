//! Reads of several keys that agree with each other.

use std::ops::ControlFlow;

use rocksdb::{DBRawIterator, ReadOptions, Snapshot};
use serde::de::DeserializeOwned;
use terse_wire::codec;

use crate::{Error, Span, State, state::scan_options};

/// The state as it is at one moment: a [`View`], or a [`Batch`](crate::Batch) with its own writes.
pub trait Look {
    fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>, Error>;

    /// Costs less than a [`Self::get`] of each, the more so the nearer the keys lie.
    fn get_many<T: DeserializeOwned>(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<T>>, Error>;

    /// In order. It is for short spans, whose blocks are worth caching.
    fn scan(
        &self,
        span: Span,
        visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error>;
}

/// Compaction keeps all that it can see, so it should not live long.
pub struct View<'a>(Snapshot<'a>);

impl State {
    pub fn view(&self) -> View<'_> {
        View(self.db().snapshot())
    }
}

impl View<'_> {
    /// As [`State::scan`]: for a long span that is read once.
    pub fn sweep(
        &self,
        span: Span,
        visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        walk(self.0.raw_iterator_opt(scan_options(span)), visit)
    }
}

impl Look for View<'_> {
    fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>, Error> {
        Ok(self.0.get_pinned(key)?.map(|value| codec::decode(&value)).transpose()?)
    }

    fn get_many<T: DeserializeOwned>(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<T>>, Error> {
        let decode = |value: Vec<u8>| codec::decode(&value);
        self.0
            .multi_get(keys)
            .into_iter()
            .map(|value| Ok(value?.map(decode).transpose()?))
            .collect()
    }

    fn scan(
        &self,
        span: Span,
        visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        walk(self.0.raw_iterator_opt(within(span)), visit)
    }
}

pub(crate) fn within(span: Span) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_range(span);
    options
}

pub(crate) fn walk(
    mut cursor: DBRawIterator<'_>,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, Error>,
) -> Result<(), Error> {
    cursor.seek_to_first();
    while let Some((key, value)) = cursor.item()
        && visit(key, value)?.is_continue()
    {
        cursor.next();
    }
    Ok(cursor.status()?)
}

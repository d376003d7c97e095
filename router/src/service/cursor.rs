//! Encodes positions in lists as the opaque cursors that callers hold.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::digest::{SHA256, digest};
use serde::{Serialize, de::DeserializeOwned};
use terse_api::{DEFAULT_PAGE, FieldError, MAX_PAGE};
use terse_wire::codec;

/// The length of a cursor's checksum. Without one, a truncated cursor would silently skip or repeat
/// items. A cursor grants nothing, so the checksum needs no secret.
const CHECK_BYTES: usize = 4;

/// The longest cursor, which is one that holds a rule's pattern.
const MAX_CHARS: usize = 1024;

/// The list that a cursor belongs to. It is part of the checksum.
#[derive(Clone, Copy)]
pub(super) enum List {
    Links = 1,
    Keys = 2,
    Domains = 3,
    Rules = 4,
    Reports = 5,
    ExportPart = 6,
    Versions = 7,
    Changes = 8,
    Undo = 9,
    Webhooks = 10,
    Deleted = 11,
    Bulk = 12,
    Owners = 13,
    Sessions = 14,
    Audit = 15,
}

/// The page of a list that a caller requests.
pub(crate) struct Paging {
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

impl Paging {
    pub(super) fn limit(&self) -> Result<usize, FieldError> {
        let limit = Some(self.limit.unwrap_or(DEFAULT_PAGE)).filter(|n| (1..=MAX_PAGE).contains(n));
        limit.ok_or_else(|| FieldError::new("limit", format_args!("must be from 1 to {MAX_PAGE}")))
    }
}

impl List {
    pub fn cursor(self, position: &[u8]) -> String {
        BASE64.encode([position, &self.check(position)].concat())
    }

    /// Verifies `cursor`, and decodes its position with `read`.
    pub fn position<T>(
        self,
        cursor: Option<&str>,
        read: impl FnOnce(Vec<u8>) -> Option<T>,
    ) -> Result<Option<T>, FieldError> {
        let position = |cursor: &str| {
            let mut position =
                BASE64.decode(Some(cursor).filter(|it| it.len() <= MAX_CHARS)?).ok()?;
            let check = position.split_off(position.len().checked_sub(CHECK_BYTES)?);
            (check == self.check(&position)).then_some(position).and_then(read)
        };
        let error = || FieldError::new("cursor", "is not the `next` of a page of this list");
        cursor.map(|cursor| position(cursor).ok_or_else(error)).transpose()
    }

    pub fn encode(self, position: &impl Serialize) -> String {
        self.cursor(&codec::encode(position))
    }

    pub fn decode<T: DeserializeOwned>(
        self,
        cursor: Option<&str>,
    ) -> Result<Option<T>, FieldError> {
        self.position(cursor, |bytes| codec::decode(&bytes).ok())
    }

    /// Returns the number of the last item before the page.
    pub fn number(self, paging: &Paging) -> Result<Option<u64>, FieldError> {
        self.position(paging.cursor.as_deref(), |it| it.try_into().ok().map(u64::from_be_bytes))
    }

    /// Returns one page of `items`, whose numbers must be increasing, and the next cursor.
    pub fn page<T>(
        self,
        items: impl Iterator<Item = (u64, T)>,
        paging: &Paging,
    ) -> Result<(Vec<T>, Option<String>), FieldError> {
        let (after, limit) = (self.number(paging)?, paging.limit()?);
        let mut rest = items.filter(|(position, _)| Some(*position) > after);
        let (positions, page): (Vec<_>, Vec<_>) = rest.by_ref().take(limit).unzip();
        let last = rest.next().and(positions.last());
        Ok((page, last.map(|last| self.cursor(&last.to_be_bytes()))))
    }

    fn check(self, position: &[u8]) -> [u8; CHECK_BYTES] {
        let hash = digest(&SHA256, &[&[self as u8], position].concat());
        *hash.as_ref().first_chunk().expect("SHA-256 is 32 bytes")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_serves_only_whole_and_in_its_own_list() {
        let position = vec![0xff, 0xfe, 0, 1, 2, 0xfb];
        let cursor = List::Links.cursor(&position);
        assert!(cursor.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
        assert_eq!(List::Links.position(Some(&cursor), Some), Ok(Some(position)));
        assert!(List::Reports.position(Some(&cursor), Some).is_err());
        for end in 0..cursor.len() {
            assert!(List::Links.position(Some(&cursor[..end]), Some).is_err(), "{end}");
        }
    }

    #[test]
    fn the_last_page_has_no_cursor_even_if_it_is_full() {
        let page = |cursor| {
            List::Keys.page((0..4).map(|n| (n, n)), &Paging { limit: Some(2), cursor }).unwrap()
        };
        let (first, next) = page(None);
        assert_eq!((first, page(next)), (vec![0, 1], (vec![2, 3], None)));
    }
}

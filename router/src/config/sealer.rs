//! Encrypts and authenticates values that others hold for a router, such as cookies.
//!
//! A sealed value is a nonce, followed by its expiry and its encoding under ChaCha20-Poly1305. Its
//! purpose is the associated data, so that one kind of value cannot pass for another.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Serialize, de::DeserializeOwned};
use terse_model::WallTime;
use terse_wire::codec;

/// A sealer seals with its first key, and opens with any, as it must while a secret is rotated.
pub(crate) struct Sealer(Vec<LessSafeKey>);

impl Sealer {
    pub fn new(keys: impl IntoIterator<Item = [u8; 32]>) -> Self {
        let key = |key: [u8; 32]| UnboundKey::new(&CHACHA20_POLY1305, &key).expect("32 bytes");
        Self(keys.into_iter().map(key).map(LessSafeKey::new).collect())
    }

    pub fn seal(&self, purpose: &str, value: &impl Serialize, until: WallTime) -> Vec<u8> {
        let (nonce, mut sealed): ([u8; NONCE_LEN], _) =
            (rand::random(), codec::encode(&(until, value)));
        let unique = Nonce::assume_unique_for_key(nonce);
        self.0[0]
            .seal_in_place_append_tag(unique, Aad::from(purpose), &mut sealed)
            .expect("it is short");
        [&nonce[..], &sealed].concat()
    }

    pub fn open<T: DeserializeOwned>(
        &self,
        purpose: &str,
        bytes: &[u8],
        now: WallTime,
    ) -> Option<T> {
        let (nonce, sealed) = bytes.split_first_chunk()?;
        let open = |key: &LessSafeKey| {
            let (nonce, mut sealed) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
            codec::decode(key.open_in_place(nonce, Aad::from(purpose), &mut sealed).ok()?).ok()
        };
        let (until, value): (WallTime, T) = self.0.iter().find_map(open)?;
        (now < until).then_some(value)
    }

    /// Seals a value as text that is safe in a cookie or a URL.
    pub fn seal_as_text(&self, purpose: &str, value: &impl Serialize, until: WallTime) -> String {
        BASE64.encode(self.seal(purpose, value, until))
    }

    pub fn open_text<T: DeserializeOwned>(
        &self,
        purpose: &str,
        text: &str,
        now: WallTime,
    ) -> Option<T> {
        self.open(purpose, &BASE64.decode(text).ok()?, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_whole_with_its_key_for_its_purpose_and_in_its_time() {
        let sealed = Sealer::new([[1; 32]]).seal("cookie", &"text", WallTime(10));
        let open = |keys: &[u8], purpose, bytes: &[u8], now| {
            Sealer::new(keys.iter().map(|key| [*key; 32])).open::<String>(
                purpose,
                bytes,
                WallTime(now),
            )
        };
        assert_eq!(open(&[1], "cookie", &sealed, 9).as_deref(), Some("text"));
        assert_eq!(open(&[2, 1], "cookie", &sealed, 9).as_deref(), Some("text"));
        assert_eq!(open(&[2], "cookie", &sealed, 9), None);
        assert_eq!(open(&[1], "code", &sealed, 9), None);
        assert_eq!(open(&[1], "cookie", &sealed, 10), None);
        for place in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[place] ^= 1;
            assert_eq!(open(&[1], "cookie", &changed, 9), None);
            assert_eq!(open(&[1], "cookie", &sealed[..place], 9), None);
        }
    }
}

//! Turns IDs into codes and back: `code = base62(FF1(id))`.
//!
//! FF1 permutes the numbers that have a given count of digits, so distinct IDs give distinct codes,
//! and without the key the codes show neither their order nor how many there are. The mapping is
//! part of the stored format: routers invert it to tell that a code was never issued.

mod ff1;

use std::fmt;

use serde::{Deserialize, Serialize};

use self::ff1::{Ff1, RADIX};
use crate::{Code, Length};

/// The digits in order of value. Part of the stored format.
const ALPHABET: &[u8; RADIX as usize] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// The AES-256 key of a cluster's codes. It is made once and never changes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CipherKey(pub [u8; 32]);

impl fmt::Debug for CipherKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CipherKey(..)")
    }
}

/// A value of one length's counter.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Id(pub u64);

/// The bijection between the IDs and the codes of each length.
pub struct Cipher(Ff1);

impl Cipher {
    pub fn new(key: &CipherKey) -> Cipher {
        Cipher(Ff1::new(&key.0))
    }

    /// The code of an ID.
    ///
    /// # Panics
    ///
    /// If `id` is not below the length's capacity: to wrap around would issue a code twice.
    pub fn code(&self, length: Length, id: Id) -> Code {
        assert!(id.0 < length.capacity(), "{id:?} is beyond the codes of length {length}");
        let (mut buffer, mut rest) = ([0; 16], self.0.encrypt(length, id.0));
        let text = &mut buffer[..length.get().into()];
        for byte in text.iter_mut().rev() {
            *byte = ALPHABET[(rest % RADIX) as usize];
            rest /= RADIX;
        }
        let text = str::from_utf8(text).expect("the alphabet is ASCII");
        Code::parse(text).expect("no reserved name is 4 to 10 base-62 digits")
    }

    /// The ID whose code this is, or `None` for a code of a shape that is never generated.
    pub fn id(&self, code: &Code) -> Option<(Length, Id)> {
        let length = Length::new(code.as_str().len() as u64).ok()?;
        let scrambled = code.as_str().bytes().try_fold(0, |value, byte| {
            let digit = match byte {
                b'0'..=b'9' => byte - b'0',
                b'A'..=b'Z' => byte - b'A' + 10,
                b'a'..=b'z' => byte - b'a' + 36,
                _ => return None,
            };
            Some(value * RADIX + u64::from(digit))
        })?;
        Some((length, Id(self.0.decrypt(length, scrambled))))
    }
}

impl fmt::Debug for Cipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cipher(..)")
    }
}

#[cfg(test)]
mod tests {
    use aes::Aes256;
    use fpe::ff1::{FF1, FlexibleNumeralString};
    use proptest::prelude::*;

    use super::*;

    fn cipher() -> Cipher {
        Cipher::new(&CipherKey(std::array::from_fn(|i| i as u8)))
    }

    fn length_and_id() -> impl Strategy<Value = (Length, Id)> {
        prop::sample::select(&Length::ALL[..]).prop_flat_map(|length| {
            let end = length.capacity();
            (Just(length), prop_oneof![0..100u64, 0..end, end - 100..end].prop_map(Id))
        })
    }

    /// If this fails, the miss filter answers 404 for links that exist.
    #[test]
    fn the_mapping_never_changes() {
        let codes = |id: fn(Length) -> u64| {
            Length::ALL.map(|length| cipher().code(length, Id(id(length))).to_string()).join(" ")
        };
        assert_eq!(codes(|_| 0), "ZjpT LaXkd tUI1V5 BdsW24j rx4S56sk 70Lm0yCda coP4T4nt0M");
        assert_eq!(codes(|_| 1), "GXDf AoLhE pLiL1A z5EPp7H xLxkCob4 4NX90uxgm S6SU0A3qV6");
        let last = codes(|length| length.capacity() - 1);
        assert_eq!(last, "O5dR isSNF xTMm1N JXqDbvM 6j5qIo2m EmQB81GiF 2PUmYP2JM0");
    }

    #[test]
    fn codes_of_other_shapes_have_no_id() {
        for text in ["abc", "abcdefghijk", "abc-def", "abc_def", "abc.def", "caféine"] {
            assert_eq!(cipher().id(&Code::parse(text).unwrap()), None, "{text}");
        }
    }

    #[test]
    #[should_panic(expected = "beyond the codes of length 7")]
    fn an_id_never_wraps_around() {
        cipher().code(Length::DEFAULT, Id(Length::DEFAULT.capacity()));
    }

    #[test]
    fn the_key_stays_out_of_logs() {
        assert_eq!(format!("{:?}", CipherKey([7; 32])), "CipherKey(..)");
    }

    proptest! {
        #[test]
        fn a_code_gives_its_id_back(key: [u8; 32], (length, id) in length_and_id()) {
            let cipher = Cipher::new(&CipherKey(key));
            prop_assert_eq!(cipher.id(&cipher.code(length, id)), Some((length, id)));
        }

        #[test]
        fn every_base_62_code_has_an_id(text in "[0-9A-Za-z]{4,10}") {
            let code = Code::parse(&text).unwrap();
            let (length, id) = cipher().id(&code).unwrap();
            prop_assert_eq!(cipher().code(length, id), code);
        }

        #[test]
        fn it_is_the_standards_ff1(key: [u8; 32], (length, id) in length_and_id()) {
            let places = (0..length.get().into()).rev();
            let digits: Vec<u16> = places.map(|n| (id.0 / 62u64.pow(n) % 62) as u16).collect();
            let reference = FF1::<Aes256>::new(&key, 62).unwrap();
            let digits = reference.encrypt(&[], &FlexibleNumeralString::from(digits)).unwrap();
            let expected: String =
                Vec::from(digits).into_iter().map(|d| char::from(ALPHABET[d as usize])).collect();

            let code = Cipher::new(&CipherKey(key)).code(length, id);
            prop_assert_eq!(code.as_str(), expected);
        }
    }
}

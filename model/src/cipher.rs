//! Turns IDs into codes and back: `code = base62(FF1(id))`.
//!
//! FF1 permutes the numbers that have a given count of digits, so distinct IDs give distinct codes,
//! and without the key the codes show neither their order nor how many there are. The mapping is
//! part of the stored format: routers invert it to tell that a code was never issued.

mod numerals;

use std::fmt;

use aes::Aes256;
use fpe::ff1::FF1;
use serde::{Deserialize, Serialize};

use self::numerals::{Numerals, RADIX};
use crate::{Code, Length};

/// FF1 already mixes the length into each round, and nothing else tells two codes apart.
const TWEAK: &[u8] = &[];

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
pub struct Cipher(FF1<Aes256>);

impl Cipher {
    pub fn new(key: &CipherKey) -> Cipher {
        Cipher(FF1::new(&key.0, RADIX).expect("FF1 allows radix 62"))
    }

    /// The code of an ID.
    ///
    /// # Panics
    ///
    /// If `id` is not below the length's capacity: to wrap around would issue a code twice.
    pub fn code(&self, length: Length, id: Id) -> Code {
        assert!(id.0 < length.capacity(), "{id:?} is beyond the codes of length {length}");
        let plain = Numerals::new(id.0, length);
        self.0.encrypt(TWEAK, &plain).expect("FF1 allows every Length").to_code()
    }

    /// The ID whose code this is, or `None` for a code of a shape that is never generated.
    pub fn id(&self, code: &Code) -> Option<(Length, Id)> {
        let length = Length::new(code.as_str().len() as u64).ok()?;
        let scrambled = Numerals::read(code.as_str(), length)?;
        let plain = self.0.decrypt(TWEAK, &scrambled).expect("FF1 allows every Length");
        Some((length, Id(plain.value())))
    }
}

impl fmt::Debug for Cipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cipher(..)")
    }
}

#[cfg(test)]
mod tests {
    use fpe::ff1::FlexibleNumeralString;
    use proptest::prelude::*;

    use super::numerals::ALPHABET;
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
        fn machine_integers_agree_with_big_numbers(key: [u8; 32], (length, id) in length_and_id()) {
            let places = (0..length.get().into()).rev();
            let digits: Vec<u16> = places.map(|n| (id.0 / 62u64.pow(n) % 62) as u16).collect();
            let reference = FF1::<Aes256>::new(&key, 62).unwrap();
            let digits = reference.encrypt(TWEAK, &FlexibleNumeralString::from(digits)).unwrap();
            let expected: String =
                Vec::from(digits).into_iter().map(|d| char::from(ALPHABET[d as usize])).collect();

            let code = Cipher::new(&CipherKey(key)).code(length, id);
            prop_assert_eq!(code.as_str(), expected);
        }
    }
}

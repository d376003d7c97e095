//! The encoding of all that is stored or sent: a version byte, then bincode with variable-length
//! integers.
//!
//! bincode writes neither names nor lengths of fields. So a released struct never changes, and a
//! released enum only gains variants at its end. Golden tests beside each type hold it to that.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use serde::{Serialize, de::DeserializeOwned};

const VERSION: u8 = 1;

/// The most that one value may take, so that a damaged length cannot exhaust memory. The largest
/// real values are a range's Bloom filter, and a backup's page with years of a busy owner's clicks.
pub const MAX_BYTES: usize = 32 << 20;

/// bincode counts integers at their width in memory, up to 16 times their encoded size.
const DECODE_LIMIT: usize = 16 * MAX_BYTES;

const CONFIG: Configuration<LittleEndian, Varint, Limit<DECODE_LIMIT>> =
    bincode::config::standard().with_limit();

/// Why bytes are not a value of the expected type.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the value is empty")]
    Empty,
    #[error("the value has encoding version {0}, and this release reads version {VERSION}")]
    Version(u8),
    #[error("the value takes {0} bytes, over the limit of {MAX_BYTES}")]
    TooLarge(usize),
    #[error("the value is followed by {0} stray bytes")]
    Trailing(usize),
    #[error("the value is malformed: {0}")]
    Malformed(#[from] bincode::error::DecodeError),
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    encode_into(value, &mut bytes);
    bytes
}

/// Appends the encoding of `value` to `bytes`.
pub fn encode_into<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) {
    bytes.push(VERSION);
    bincode::serde::encode_into_std_write(value, bytes, CONFIG)
        .expect("our types have a known length, and writing to memory cannot fail");
}

/// The length of the encoding, without making it.
pub fn size<T: Serialize + ?Sized>(value: &T) -> usize {
    let mut counter = bincode::enc::write::SizeWriter::default();
    bincode::serde::encode_into_writer(value, &mut counter, CONFIG)
        .expect("our types have a known length, and counting cannot fail");
    1 + counter.bytes_written
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    if bytes.len() > MAX_BYTES {
        return Err(DecodeError::TooLarge(bytes.len()));
    }
    let body = match bytes {
        [] => return Err(DecodeError::Empty),
        [VERSION, body @ ..] => body,
        [version, ..] => return Err(DecodeError::Version(*version)),
    };
    let (value, used) = bincode::serde::borrow_decode_from_slice(body, CONFIG)?;
    match body.len() - used {
        0 => Ok(value),
        stray => Err(DecodeError::Trailing(stray)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Sample = (u64, Option<String>, Vec<(bool, i32)>, Vec<u8>);

    #[test]
    fn golden_bytes() {
        let sample: Sample = (300, Some("é".into()), vec![(true, -2)], vec![9]);
        assert_eq!(hex::encode(encode(&sample)), "01fb2c010102c3a90101030109");
    }

    #[test]
    fn names_what_is_wrong() {
        let error = |bytes: &[u8]| decode::<String>(bytes).unwrap_err();
        assert!(matches!(error(&[]), DecodeError::Empty));
        assert!(matches!(error(&[2, 0]), DecodeError::Version(2)));
        assert!(matches!(error(&[1, 0, 0]), DecodeError::Trailing(1)));
        assert!(matches!(error(&vec![1; MAX_BYTES + 1]), DecodeError::TooLarge(_)));
        // A string that claims to be a terabyte long.
        assert!(matches!(error(&[1, 253, 0, 0, 0, 0, 0, 1, 0, 0]), DecodeError::Malformed(_)));
    }

    proptest! {
        #[test]
        fn round_trips(sample: Sample) {
            prop_assert_eq!(size(&sample), encode(&sample).len());
            prop_assert_eq!(decode::<Sample>(&encode(&sample)).unwrap(), sample);
        }

        #[test]
        fn refuses_every_truncation(sample: Sample, cut: prop::sample::Index) {
            let bytes = encode(&sample);
            prop_assert!(decode::<Sample>(&bytes[..cut.index(bytes.len())]).is_err());
        }

        #[test]
        fn damage_is_an_error_or_a_value_that_round_trips(
            sample: Sample,
            at: prop::sample::Index,
            byte: u8,
        ) {
            let mut bytes = encode(&sample);
            *at.get_mut(&mut bytes) = byte;
            if let Ok(value) = decode::<Sample>(&bytes) {
                prop_assert_eq!(decode::<Sample>(&encode(&value)).unwrap(), value);
            }
        }
    }
}

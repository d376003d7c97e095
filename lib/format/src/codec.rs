//! The encoding of all that is stored or sent: a byte that names the [`Format`], then bincode with
//! variable-length integers.
//!
//! bincode writes neither names nor lengths of fields, so a released type changes only in the ways
//! that this [crate] offers. Golden tests beside each type hold it to that.

use bincode::{
    config::{Configuration, Limit, LittleEndian, Varint},
    enc::write::SizeWriter,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::Format;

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
    #[error("the value has format {0}, and this release reads formats 1 to {newest}", newest = Format::NEWEST)]
    Format(u8),
    #[error("the value takes {0} bytes, over the limit of {MAX_BYTES}")]
    TooLarge(usize),
    #[error("the value is followed by {0} stray bytes")]
    Trailing(usize),
    #[error("the value is malformed: {0}")]
    Malformed(#[from] bincode::error::DecodeError),
}

/// A value has a part that the wanted format lacks.
#[derive(Debug, thiserror::Error)]
#[error("it cannot be written in format {0}")]
pub struct TooNew(Format);

/// Encodes `value` in the oldest format that can hold it.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    let fits = Format::all().any(|format| encode_as(format, value, &mut bytes).is_ok());
    assert!(fits, "the newest format holds every value");
    bytes
}

/// Appends `value` in exactly this format. After an error, `bytes` is as it was.
pub fn encode_as<T: Serialize + ?Sized>(
    format: Format,
    value: &T,
    bytes: &mut Vec<u8>,
) -> Result<(), TooNew> {
    let start = bytes.len();
    bytes.push(format.0);
    // Our types have a known length and writing to memory cannot fail, which leaves one cause.
    format.scope(|| bincode::serde::encode_into_std_write(value, bytes, CONFIG)).map_err(|_| {
        bytes.truncate(start);
        TooNew(format)
    })?;
    Ok(())
}

/// Returns the length of what [`encode`] would make.
pub fn size<T: Serialize + ?Sized>(value: &T) -> usize {
    measure(value).1
}

/// Returns the oldest format that can hold `value`.
pub fn format_of<T: Serialize + ?Sized>(value: &T) -> Format {
    measure(value).0
}

fn measure<T: Serialize + ?Sized>(value: &T) -> (Format, usize) {
    let attempt = |format: Format| {
        let mut counter = SizeWriter::default();
        format.scope(|| bincode::serde::encode_into_writer(value, &mut counter, CONFIG)).ok()?;
        Some((format, 1 + counter.bytes_written))
    };
    Format::all().find_map(attempt).expect("the newest format holds every value")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    if bytes.len() > MAX_BYTES {
        return Err(DecodeError::TooLarge(bytes.len()));
    }
    let (&format, body) = bytes.split_first().ok_or(DecodeError::Empty)?;
    if !(Format::FIRST..=Format::NEWEST).contains(&Format(format)) {
        return Err(DecodeError::Format(format));
    }
    let (value, used) =
        Format(format).scope(|| bincode::serde::borrow_decode_from_slice(body, CONFIG))?;
    match body.len() - used {
        0 => Ok(value),
        stray => Err(DecodeError::Trailing(stray)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::Deserialize;

    use super::*;
    use crate::{Advisory, Field, Variant, Versioned, versioned};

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
        assert!(matches!(error(&[3, 0]), DecodeError::Format(3)));
        assert!(matches!(error(&[1, 0, 0]), DecodeError::Trailing(1)));
        assert!(matches!(error(&vec![1; MAX_BYTES + 1]), DecodeError::TooLarge(_)));
        // A string that claims to be a terabyte long.
        assert!(matches!(error(&[1, 253, 0, 0, 0, 0, 0, 1, 0, 0]), DecodeError::Malformed(_)));
    }

    /// In format 1 this was a single number.
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(remote = "Self")]
    struct Pair(u8, u8);

    versioned!(Pair);

    impl Versioned for Pair {
        const SINCE: Format = Format(2);
        type Previous = u8;

        fn from_previous(number: u8) -> Self {
            Self(number, number)
        }

        fn to_previous(&self) -> Option<u8> {
            (self.0 == self.1).then_some(self.0)
        }
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Changed {
        Old(Pair, #[serde(with = "Field::<2>")] u8, #[serde(with = "Advisory::<2>")] u8),
        #[serde(with = "Variant::<2>")]
        New(u8),
    }

    #[test]
    fn a_value_takes_the_oldest_format_that_holds_it_even_when_nested() {
        for (value, bytes) in [
            (Changed::Old(Pair(7, 7), 0, 0), "01010007"),
            (Changed::Old(Pair(7, 8), 0, 0), "02010007080000"),
            (Changed::Old(Pair(7, 7), 9, 0), "02010007070900"),
            (Changed::New(5), "02010105"),
        ] {
            let nested = vec![value];
            let encoded = encode(&nested);
            assert_eq!(hex::encode(&encoded), bytes);
            assert_eq!((format_of(&nested).0, size(&nested)), (encoded[0], encoded.len()));
            assert_eq!(decode::<Vec<Changed>>(&encoded).unwrap(), nested);
        }
    }

    #[test]
    fn an_older_format_drops_only_what_is_advisory() {
        let through = |format, value: &Changed| {
            let mut bytes = Vec::new();
            let encoded = encode_as(Format(format), value, &mut bytes);
            assert_eq!(encoded.is_err(), bytes.is_empty());
            decode::<Changed>(&bytes).ok()
        };
        let advised = Changed::Old(Pair(7, 7), 0, 4);
        assert_eq!(through(1, &advised), Some(Changed::Old(Pair(7, 7), 0, 0)));
        assert_eq!(through(2, &advised), Some(advised));
        assert_eq!(through(1, &Changed::Old(Pair(7, 7), 9, 0)), None);
        assert_eq!(through(1, &Changed::New(5)), None);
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

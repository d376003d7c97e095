//! The cluster's shared secret.

use std::{fmt, str::FromStr};

use ring::{hkdf, rand::SystemRandom};

const BYTES: usize = 32;

/// What a process must know to be in the cluster: one secret, or two during a rotation, written
/// `NEW,OLD`. Processes that have one in common can talk. Nothing stored derives from either.
#[derive(Clone)]
pub struct Secret(Vec<[u8; BYTES]>);

/// Why a text is not a secret. It never repeats the text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    #[error("it must be 64 hex digits, and has {0} characters (`openssl rand -hex 32` makes one)")]
    Length(usize),
    #[error("it must be 64 hex digits, and holds other characters")]
    NotHex,
    #[error("the {0} of its two secrets: {1}")]
    OneOfTwo(&'static str, Box<SecretError>),
    #[error("its two secrets are the same; a rotation needs NEW,OLD")]
    Repeated,
    #[error("it must be one secret, or two as NEW,OLD, and has {0} parts")]
    TooMany(usize),
}

impl Secret {
    pub fn random() -> Self {
        Self(vec![random_bytes()])
    }

    /// Derives from each secret a key for one purpose. A key reveals nothing about the secret or
    /// about the keys for other purposes.
    pub fn derive(&self, purpose: &str) -> impl Iterator<Item = [u8; 32]> {
        self.0.iter().map(move |secret| {
            let mut key = [0; 32];
            hkdf::Salt::new(hkdf::HKDF_SHA256, b"terse")
                .extract(secret)
                .expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256)
                .and_then(|output| output.fill(&mut key))
                .expect("32 bytes are one block of HKDF-SHA256");
            key
        })
    }
}

impl FromStr for Secret {
    type Err = SecretError;

    fn from_str(text: &str) -> Result<Self, SecretError> {
        let one_of_two = |place, text| {
            parse_one(text).map_err(|error| SecretError::OneOfTwo(place, Box::new(error)))
        };
        match text.split(',').collect::<Vec<_>>()[..] {
            [only] => Ok(Self(vec![parse_one(only)?])),
            [first, second] => {
                let both = vec![one_of_two("first", first)?, one_of_two("second", second)?];
                if both[0] == both[1] { Err(SecretError::Repeated) } else { Ok(Self(both)) }
            }
            ref parts => Err(SecretError::TooMany(parts.len())),
        }
    }
}

fn parse_one(text: &str) -> Result<[u8; BYTES], SecretError> {
    // Secret files usually end in a newline.
    let text = text.trim();
    let length = text.chars().count();
    if length != 2 * BYTES {
        return Err(SecretError::Length(length));
    }
    let mut bytes = [0; BYTES];
    hex::decode_to_slice(text, &mut bytes).map_err(|_| SecretError::NotHex)?;
    Ok(bytes)
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

pub(crate) fn random_bytes<T: ring::rand::RandomlyConstructable>() -> T {
    ring::rand::generate(&SystemRandom::new()).expect("the system has no randomness").expose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_only_64_hex_digits() {
        assert_eq!(format!("{}\n", "aB".repeat(32)).parse::<Secret>().unwrap().0, [[0xab; 32]]);
        assert_eq!("abc".parse::<Secret>().unwrap_err(), SecretError::Length(3));
        assert_eq!("g".repeat(64).parse::<Secret>().unwrap_err(), SecretError::NotHex);
    }

    #[test]
    fn parses_two_that_differ_and_no_more() {
        let (new, old) = ("01".repeat(32), "02".repeat(32));
        assert_eq!(format!("{new}\n, {old}\n").parse::<Secret>().unwrap().0, [[1; 32], [2; 32]]);
        let error = |text: String| text.parse::<Secret>().unwrap_err();
        let empty = Box::new(SecretError::Length(0));
        assert_eq!(error(format!("{new},")), SecretError::OneOfTwo("second", empty));
        assert_eq!(error(format!("{new},{new}")), SecretError::Repeated);
        assert_eq!(error(format!("{new},{old},{old}")), SecretError::TooMany(3));
    }

    /// Releases that derived different keys could not talk during an upgrade.
    #[test]
    fn golden_derivation() {
        assert_eq!(
            hex::encode(Secret(vec![[7; 32]]).derive("authority 1").next().unwrap()),
            "a7f3dfb57f691855e57e84f7be25ad756d79729e32bb1986fc3a60a55e3e5ee7"
        );
    }
}

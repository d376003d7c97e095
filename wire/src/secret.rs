//! The cluster's shared secret.

use std::{fmt, str::FromStr};

use ring::{hkdf, rand::SystemRandom};

const BYTES: usize = 32;

/// What a process must know to be part of the cluster. Nothing stored derives from it.
#[derive(Clone)]
pub struct Secret([u8; BYTES]);

/// Why a text is not a secret. It never repeats the text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    #[error("it must be 64 hex digits, and has {0} characters (`openssl rand -hex 32` makes one)")]
    Length(usize),
    #[error("it must be 64 hex digits, and holds other characters")]
    NotHex,
}

impl Secret {
    pub fn random() -> Self {
        Self(random_bytes())
    }

    /// A key for one purpose, which reveals nothing of the secret or of other purposes' keys.
    pub(crate) fn derive(&self, purpose: &str) -> [u8; 32] {
        let mut key = [0; 32];
        hkdf::Salt::new(hkdf::HKDF_SHA256, b"terse")
            .extract(&self.0)
            .expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256)
            .and_then(|output| output.fill(&mut key))
            .expect("32 bytes are one block of HKDF-SHA256");
        key
    }
}

impl FromStr for Secret {
    type Err = SecretError;

    fn from_str(text: &str) -> Result<Self, SecretError> {
        // Secret files usually end in a newline.
        let text = text.trim();
        let length = text.chars().count();
        if length != 2 * BYTES {
            return Err(SecretError::Length(length));
        }
        let mut bytes = [0; BYTES];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| SecretError::NotHex)?;
        Ok(Self(bytes))
    }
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
        assert_eq!(format!("{}\n", "aB".repeat(32)).parse::<Secret>().unwrap().0, [0xab; 32]);
        assert_eq!("abc".parse::<Secret>().unwrap_err(), SecretError::Length(3));
        assert_eq!("g".repeat(64).parse::<Secret>().unwrap_err(), SecretError::NotHex);
    }

    /// Releases that derived different keys could not talk during an upgrade.
    #[test]
    fn golden_derivation() {
        assert_eq!(
            hex::encode(Secret([7; 32]).derive("authority 1")),
            "a7f3dfb57f691855e57e84f7be25ad756d79729e32bb1986fc3a60a55e3e5ee7"
        );
    }
}

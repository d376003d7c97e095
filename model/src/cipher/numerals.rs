//! Base-62 numerals held in one machine integer.
//!
//! `fpe`'s own numeral string allocates big numbers in each of FF1's ten rounds. Ten base-62 digits
//! fit in 60 bits, and a flood of unknown codes runs FF1 once a request, so we bring our own.

use fpe::ff1::{NumeralString, Operations};

use crate::{Code, Length};

pub(super) const RADIX: u32 = 62;

/// The digits in order of value. Part of the stored format.
pub(super) const ALPHABET: &[u8; RADIX as usize] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// The most digits that fit in a `u64`.
const MAX_DIGITS: usize = 10;

/// How many values there are with a given count of digits.
const MODULUS: [u64; MAX_DIGITS + 1] = {
    let mut powers = [1; MAX_DIGITS + 1];
    let mut digits = 1;
    while digits <= MAX_DIGITS {
        powers[digits] = powers[digits - 1] * RADIX as u64;
        digits += 1;
    }
    powers
};

/// `value`, written with exactly `digits` digits, the most significant first.
#[derive(Clone, Copy)]
pub(super) struct Numerals {
    value: u64,
    digits: usize,
}

impl Numerals {
    pub(super) fn new(value: u64, length: Length) -> Numerals {
        Numerals { value, digits: length.get().into() }
    }

    /// Reads a text of `length` bytes, unless one of them is not a digit.
    pub(super) fn read(text: &str, length: Length) -> Option<Numerals> {
        let value = text.bytes().try_fold(0, |value, byte| {
            let digit = match byte {
                b'0'..=b'9' => byte - b'0',
                b'A'..=b'Z' => byte - b'A' + 10,
                b'a'..=b'z' => byte - b'a' + 36,
                _ => return None,
            };
            Some(value * u64::from(RADIX) + u64::from(digit))
        })?;
        Some(Numerals::new(value, length))
    }

    pub(super) fn value(self) -> u64 {
        self.value
    }

    pub(super) fn to_code(self) -> Code {
        let mut buffer = [0; MAX_DIGITS];
        let text = &mut buffer[..self.digits];
        let mut rest = self.value;
        for byte in text.iter_mut().rev() {
            *byte = ALPHABET[(rest % u64::from(RADIX)) as usize];
            rest /= u64::from(RADIX);
        }
        let text = str::from_utf8(text).expect("the alphabet is ASCII");
        Code::parse(text).expect("no reserved name is 4 to 10 base-62 digits")
    }
}

impl NumeralString for Numerals {
    type Ops = Numerals;

    fn is_valid(&self, radix: u32) -> bool {
        radix == RADIX && self.value < MODULUS[self.digits]
    }

    fn numeral_count(&self) -> usize {
        self.digits
    }

    fn split(&self) -> (Numerals, Numerals) {
        let high = self.digits / 2;
        let low = self.digits - high;
        (
            Numerals { value: self.value / MODULUS[low], digits: high },
            Numerals { value: self.value % MODULUS[low], digits: low },
        )
    }

    fn concat(high: Numerals, low: Numerals) -> Numerals {
        Numerals {
            value: high.value * MODULUS[low.digits] + low.value,
            digits: high.digits + low.digits,
        }
    }
}

impl Operations for Numerals {
    type Bytes = LowBytes;

    fn numeral_count(&self) -> usize {
        self.digits
    }

    fn to_be_bytes(&self, _radix: u32, count: usize) -> LowBytes {
        LowBytes { bytes: self.value.to_be_bytes(), count }
    }

    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, digits: usize) -> Numerals {
        let modulus = MODULUS[digits];
        Numerals { value: (self.value + round_output(other) % modulus) % modulus, digits }
    }

    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, digits: usize) -> Numerals {
        let modulus = MODULUS[digits];
        Numerals { value: (self.value + modulus - round_output(other) % modulus) % modulus, digits }
    }
}

/// A half has at most five digits, so 4 bytes, for which FF1 draws 8 bytes a round: one `u64`.
fn round_output(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0, |value, byte| value << 8 | u64::from(byte))
}

/// The last `count` bytes of a big-endian integer.
pub(super) struct LowBytes {
    bytes: [u8; 8],
    count: usize,
}

impl AsRef<[u8]> for LowBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[self.bytes.len() - self.count..]
    }
}

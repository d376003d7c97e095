//! FF1 of NIST SP 800-38G, with AES-256 and no tweak, for 4 to 10 digits of base 62.
//!
//! At these sizes each half is a machine integer and each round one block of AES. A flood of unknown
//! codes runs this once a request, which the general code of the `fpe` crate makes too dear. Tests
//! hold the two to the same results.

use aes::{
    Aes256,
    cipher::{BlockCipherEncrypt, KeyInit},
};

use crate::Length;

pub(super) const RADIX: u64 = 62;
const ROUNDS: u8 = 10;

pub(super) struct Ff1 {
    aes: Aes256,
    /// For each length, the standard's block P, encrypted. Each round's MAC goes on from it.
    starts: [u128; Length::ALL.len()],
}

fn encrypt(aes: &Aes256, block: u128) -> u128 {
    let mut block = block.to_be_bytes().into();
    aes.encrypt_block(&mut block);
    u128::from_be_bytes(block.into())
}

/// How many values the high half has, and the low one.
fn moduli(length: Length) -> [u64; 2] {
    let digits = u32::from(length.get());
    [digits / 2, digits.div_ceil(2)].map(|digits| RADIX.pow(digits))
}

impl Ff1 {
    pub fn new(key: &[u8; 32]) -> Self {
        let aes = Aes256::new(&(*key).into());
        let start = |length: Length| {
            let (n, radix) = (length.get(), RADIX as u8);
            let block = [1, 2, 1, 0, 0, radix, ROUNDS, n / 2, 0, 0, 0, n, 0, 0, 0, 0];
            encrypt(&aes, u128::from_be_bytes(block))
        };
        Self { starts: Length::ALL.map(start), aes }
    }

    /// What a round makes of one half, to add to the other, and that other's modulus.
    #[inline]
    fn rounds(&self, length: Length) -> impl Fn(u8, u64) -> (u64, u64) {
        let (moduli, start) = (moduli(length), self.starts[length.slot()]);
        let half_bits = (moduli[1].ilog2() + 1).next_multiple_of(8);
        move |round, half| {
            let block = u128::from(round) << half_bits | u128::from(half);
            let modulus = moduli[usize::from(round % 2)];
            ((encrypt(&self.aes, start ^ block) >> 64) as u64 % modulus, modulus)
        }
    }

    pub fn encrypt(&self, length: Length, value: u64) -> u64 {
        let ([_, low], mix) = (moduli(length), self.rounds(length));
        let (a, b) = (0..ROUNDS).fold((value / low, value % low), |(a, b), round| {
            let (mask, modulus) = mix(round, b);
            (b, (a + mask) % modulus)
        });
        a * low + b
    }

    pub fn decrypt(&self, length: Length, value: u64) -> u64 {
        let ([_, low], mix) = (moduli(length), self.rounds(length));
        let (a, b) = (0..ROUNDS).rfold((value / low, value % low), |(a, b), round| {
            let (mask, modulus) = mix(round, a);
            ((b + modulus - mask) % modulus, a)
        });
        a * low + b
    }
}

//! The name of a link, and the lengths that generated names come in.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Room for a short phrase, yet a key stays small beside its link.
const MAX_CHARS: usize = 64;

/// Shorter aliases are so few that the first user would take them all.
const MIN_ALIAS_CHARS: usize = 3;

/// No character decomposes into more than four, of four bytes each, so a longer text cannot
/// normalise to a code and is refused unread.
pub(crate) const MAX_INPUT_BYTES: usize = MAX_CHARS * 4 * 4;

/// Paths that the router answers itself.
const RESERVED: [&str; 5] = ["api", "-", ".well-known", "robots.txt", "favicon.ico"];

/// The part of a short URL that names a link. Case-sensitive, and in Unicode's NFC.
///
/// Decoding does not validate: codes are decoded only from our own storage and peers, and a link
/// must stay readable if the rules ever tighten.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Code(SmolStr);

/// Why a text cannot name a link. Each message reads on from the name of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodeError {
    #[error("is empty")]
    Empty,
    #[error("is shorter than {MIN_ALIAS_CHARS} characters")]
    TooShort,
    #[error("is longer than {MAX_CHARS} characters")]
    TooLong,
    #[error("holds the character {0:?}; use letters, digits, '_', '-' and '.'")]
    Character(char),
    #[error("starts or ends with a dot")]
    OuterDot,
    #[error("holds a combining mark that follows no letter or digit")]
    StrayMark,
    #[error("is reserved")]
    Reserved,
}

impl Code {
    /// Parses anything that can name a link: a generated code, an alias or an imported code.
    pub fn parse(text: &str) -> Result<Code, CodeError> {
        if text.len() > MAX_INPUT_BYTES {
            return Err(CodeError::TooLong);
        }
        // Every visit comes through here, and ASCII is its own normal form.
        if text.is_ascii() {
            check(text)?;
            return Ok(Code(SmolStr::new(text)));
        }
        let normal: SmolStr = text.nfc().collect();
        check(&normal)?;
        Ok(Code(normal))
    }

    /// Parses a code that a user chose.
    pub fn alias(text: &str) -> Result<Code, CodeError> {
        let code = Code::parse(text)?;
        if code.0.chars().count() < MIN_ALIAS_CHARS {
            return Err(CodeError::TooShort);
        }
        Ok(code)
    }

    /// Like decoding, it does not validate.
    pub(crate) fn from_stored(text: &str) -> Code {
        Code(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Checks a text that is in normal form.
fn check(text: &str) -> Result<(), CodeError> {
    if text.is_empty() {
        return Err(CodeError::Empty);
    }
    if RESERVED.contains(&text) {
        return Err(CodeError::Reserved);
    }
    let mut can_bear_mark = false;
    for (index, c) in text.chars().enumerate() {
        if index == MAX_CHARS {
            return Err(CodeError::TooLong);
        }
        if !is_code_char(c) {
            return Err(CodeError::Character(c));
        }
        if !can_bear_mark && !c.is_ascii() && is_combining_mark(c) {
            return Err(CodeError::StrayMark);
        }
        can_bear_mark = !is_separator(c);
    }
    if text.starts_with('.') || text.ends_with('.') {
        return Err(CodeError::OuterDot);
    }
    Ok(())
}

/// Whether `c` may stand somewhere in a code.
pub(crate) fn is_code_char(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphanumeric() || is_separator(c);
    }
    (c.is_alphanumeric() || is_combining_mark(c)) && !is_invisible(c)
}

fn is_separator(c: char) -> bool {
    matches!(c, '_' | '-' | '.')
}

/// Letters and marks that draw nothing, with which one alias could pass for another: the grapheme
/// joiner, Hangul fillers, Khmer inherent vowels and variation selectors.
fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{34f}'
            | '\u{115f}'..='\u{1160}'
            | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}'
            | '\u{ffa0}'
            | '\u{e0100}'..='\u{e01ef}'
    )
}

/// How many characters a generated code has. Each length has an ID counter of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u8", into = "u8")]
pub struct Length(u8);

/// A length that generated codes do not come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be from {min} to {max}, not {0}", min = Length::MIN, max = Length::MAX)]
pub struct LengthError(u64);

impl Length {
    /// FF1 needs a million values or more, and 62³ is fewer.
    const MIN: u8 = 4;
    /// 62¹¹ does not fit in an ID's 64 bits.
    const MAX: u8 = 10;

    /// 3.5 trillion codes: ten years of links fill a tenth of them.
    pub const DEFAULT: Length = Length(7);

    /// Every length, in the order of its [`slot`](Length::slot).
    pub const ALL: [Length; 7] =
        [Length(4), Length(5), Length(6), Length(7), Length(8), Length(9), Length(10)];

    pub fn new(chars: u64) -> Result<Length, LengthError> {
        match u8::try_from(chars) {
            Ok(chars @ Length::MIN..=Length::MAX) => Ok(Length(chars)),
            _ => Err(LengthError(chars)),
        }
    }

    pub const fn get(self) -> u8 {
        self.0
    }

    /// Its index in an array with an element for each length.
    pub const fn slot(self) -> usize {
        (self.0 - Length::MIN) as usize
    }

    /// How many codes of this length there are.
    pub const fn capacity(self) -> u64 {
        62u64.pow(self.0 as u32)
    }
}

impl TryFrom<u8> for Length {
    type Error = LengthError;

    fn try_from(chars: u8) -> Result<Length, LengthError> {
        Length::new(chars.into())
    }
}

impl From<Length> for u8 {
    fn from(length: Length) -> u8 {
        length.0
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn letters_of_any_script_are_codes() {
        for text in
            ["a", "Spring_24", "v1.2-rc", "--", "API", "café", "日本語", "हिन्दी", "ที่นี่", "٣٤٥"]
        {
            assert_eq!(Code::parse(text).unwrap().as_str(), text);
        }
    }

    #[test]
    fn each_refusal_names_its_cause() {
        for (text, error) in [
            ("", CodeError::Empty),
            ("a b", CodeError::Character(' ')),
            ("a/b", CodeError::Character('/')),
            ("a\0", CodeError::Character('\0')),
            ("go🚀", CodeError::Character('🚀')),
            ("pay\u{200b}pal", CodeError::Character('\u{200b}')),
            ("pay\u{3164}", CodeError::Character('\u{3164}')),
            ("pay\u{fe0f}", CodeError::Character('\u{fe0f}')),
            (".env", CodeError::OuterDot),
            ("end.", CodeError::OuterDot),
            ("..", CodeError::OuterDot),
            ("\u{301}a", CodeError::StrayMark),
            ("a-\u{301}", CodeError::StrayMark),
        ] {
            assert_eq!(Code::parse(text), Err(error), "{text:?}");
        }
        for name in RESERVED {
            assert_eq!(Code::alias(name), Err(CodeError::Reserved), "{name}");
        }
    }

    #[test]
    fn limits_count_characters_after_normalising() {
        assert_eq!(Code::alias(&"e\u{301}".repeat(64)).unwrap().as_str(), "é".repeat(64));
        assert_eq!(Code::alias(&"e\u{301}".repeat(2)), Err(CodeError::TooShort));
        assert_eq!(Code::alias("abc"), Code::parse("abc"));
        for long in ["a".repeat(65), "é".repeat(65), "é".repeat(1 << 20)] {
            assert_eq!(Code::parse(&long), Err(CodeError::TooLong));
        }
    }

    #[test]
    fn lengths_run_from_4_to_10() {
        let valid: Vec<Length> = (0..300).filter_map(|n| Length::new(n).ok()).collect();
        assert_eq!(valid, Length::ALL);
        assert_eq!(Length::ALL.map(Length::slot), [0, 1, 2, 3, 4, 5, 6]);
        assert_eq!(Length::DEFAULT.capacity(), 3_521_614_606_208);
        assert_eq!(Length::new(11).unwrap_err().to_string(), "must be from 4 to 10, not 11");
    }

    #[test]
    fn a_length_is_checked_when_decoded() {
        assert_eq!(serde_json::to_string(&Length::DEFAULT).unwrap(), "7");
        assert_eq!(serde_json::from_str::<Length>("7").unwrap(), Length::DEFAULT);
        assert!(serde_json::from_str::<Length>("3").is_err());
    }

    proptest! {
        #[test]
        fn a_code_parses_to_itself(text in r"[\p{L}\p{M}\p{N}_.-]{0,8}|.{0,8}") {
            if let Ok(code) = Code::parse(&text) {
                prop_assert_eq!(Code::parse(code.as_str()), Ok(code));
            }
        }

        #[test]
        fn composed_and_decomposed_are_one_code(text in r"[\p{Latin}\p{Greek}가-힣]{1,64}") {
            let decomposed: String = text.nfd().collect();
            prop_assert_eq!(Code::parse(&decomposed), Code::parse(&text));
        }

        #[test]
        fn a_code_holds_no_url_syntax(text in "[ -~]{1,4}") {
            if Code::parse(&text).is_ok() {
                let base = url::Url::parse("https://sho.rt/").unwrap();
                let joined = base.join(&text).unwrap();
                prop_assert_eq!(joined.path(), format!("/{text}"));
            }
        }
    }
}

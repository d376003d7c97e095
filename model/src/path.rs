//! Which links the path of a visit may mean.
//!
//! The functions take the raw path after the base path and its slash, without the query.

use percent_encoding::percent_decode_str;

use crate::Code;
use crate::code::{MAX_INPUT_BYTES, is_code_char};

/// Percent-encoding triples a byte. Decoding a longer segment would be wasted work.
const MAX_SEGMENT_BYTES: usize = 3 * MAX_INPUT_BYTES;

/// A code that a visitor may have meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub code: Code,
    /// The guess changed a letter, so it may match only an alias. Among generated codes it would
    /// lead to a stranger's link.
    pub alias_only: bool,
}

/// The path as a code, if it is exactly one in ASCII, as nearly all are.
///
/// This is the first of [`candidates`], found without building the list. Others may follow it.
pub fn plain(path: &str) -> Option<Code> {
    if path.is_ascii() { Code::parse(path).ok() } else { None }
}

/// The distinct codes to try, in order: the one that the path starts with, then that code as it
/// was before a phone capitalised it.
///
/// Chat programs take what follows a link for part of it, so the code ends at the first character
/// that no code holds, and before any full stops. A path that is a code is never shortened.
pub fn candidates(path: &str) -> Vec<Candidate> {
    leading_code(path, false).map_or_else(Vec::new, spellings)
}

/// As [`candidates`], for a path that has a plus sign after its code. That is no accident: its
/// visitor asks to look at the link, not to follow it.
pub fn previewed(path: &str) -> Vec<Candidate> {
    leading_code(path, true).map_or_else(Vec::new, spellings)
}

fn spellings(code: Code) -> Vec<Candidate> {
    let alias = uncapitalised(&code).map(|code| Candidate { code, alias_only: true });
    std::iter::once(Candidate { code, alias_only: false }).chain(alias).collect()
}

fn leading_code(path: &str, with_plus: bool) -> Option<Code> {
    let segment = path.split_once('/').map_or(path, |(first, _)| first);
    if segment.len() > MAX_SEGMENT_BYTES {
        return None;
    }
    let text = percent_decode_str(segment).decode_utf8().ok()?;
    let (code, rest) = text.split_at(text.find(|c| !is_code_char(c)).unwrap_or(text.len()));
    if rest.starts_with('+') != with_plus {
        return None;
    }
    Code::parse(code.trim_end_matches('.')).ok()
}

fn uncapitalised(code: &Code) -> Option<Code> {
    let mut chars = code.as_str().chars();
    let first = chars.next().filter(|c| c.is_uppercase())?;
    let lowered: String = first.to_lowercase().chain(chars).collect();
    // Some capitals have no small letter.
    Code::alias(&lowered).ok().filter(|alias| alias != code)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    /// The candidates, with `?` after each that may match only an alias.
    fn tried(path: &str) -> String {
        let show = |c: &Candidate| format!("{}{}", c.code, if c.alias_only { "?" } else { "" });
        candidates(path).iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_a_chat_program_appended_is_dropped() {
        for path in [
            "spring",
            "spring/",
            "spring/anything/else",
            "spring.",
            "spring...",
            "spring),",
            "spring.)",
            "spring!/",
            "spring%22%3E",
            "spring%20",
            "spring%C2%A0",
            "spring%E2%80%8B",
            "spring%E3%80%82",
            "spring%EF%BC%8C%E8%B0%A2%E8%B0%A2",
            "spring&fbclid=Ab1",
            "spring%",
        ] {
            assert_eq!(tried(path), "spring", "{path}");
        }
    }

    #[test]
    fn a_longer_code_is_another_code() {
        for path in ["springs", "spring-", "spring_", "spring.pdf", "sPRING"] {
            assert_eq!(tried(path), path);
        }
    }

    #[test]
    fn a_capital_first_letter_falls_back_to_an_alias() {
        assert_eq!(tried("Spring"), "Spring spring?");
        assert_eq!(tried("Spring)."), "Spring spring?");
        assert_eq!(tried("%C3%89t%C3%A9"), "Été été?");
        assert_eq!(tried("Ab"), "Ab", "too short for an alias");
        assert_eq!(tried("Api"), "Api", "reserved");
        assert_eq!(tried("ℂode"), "ℂode", "no small letter");
    }

    #[test]
    fn other_scripts_are_decoded_and_composed() {
        for path in ["caf%C3%A9", "caf%c3%a9", "cafe%CC%81", "café"] {
            assert_eq!(tried(path), "café", "{path}");
            assert_eq!(plain(path), None);
        }
    }

    #[test]
    fn some_paths_name_nothing() {
        let huge = "a".repeat(1 << 20);
        for path in
            ["", "/spring", "..", "%FF%FE", "spring%FF", "api/v1", "-/ready", "spring+", &huge]
        {
            assert_eq!(candidates(path), []);
        }
    }

    #[test]
    fn a_plus_sign_asks_for_a_preview() {
        for path in ["spring+", "spring%2B", "spring+).", "spring+/"] {
            assert_eq!(previewed(path), candidates("spring"), "{path}");
        }
        for path in ["spring", "+", "spring/+", "spring)+"] {
            assert_eq!(previewed(path), [], "{path}");
        }
    }

    proptest! {
        #[test]
        fn a_code_is_tried_first_whatever_follows(
            text in r"[\p{L}\p{N}_.-]{1,12}",
            tail in r"\.{0,3}([/),;:!'*]|%20|%E3%80%82)[a-z]{0,4}|",
        ) {
            if let Ok(code) = Code::parse(&text) {
                let path = format!("{}{tail}", utf8_percent_encode(code.as_str(), NON_ALPHANUMERIC));
                prop_assert_eq!(&candidates(&path)[0], &Candidate { code, alias_only: false });
            }
        }

        #[test]
        fn the_fast_path_agrees_with_the_list(path in "[a-zA-Z0-9_./%-]{0,8}|.{0,8}") {
            let all = candidates(&path);
            prop_assert!(all.windows(2).all(|pair| pair[0].code != pair[1].code));
            if let Some(code) = plain(&path) {
                prop_assert_eq!(&all[0], &Candidate { code, alias_only: false });
            }
        }
    }
}

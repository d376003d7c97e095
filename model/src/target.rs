//! Other destinations for some of a link's visitors.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Destination;

/// A visitor matches if each list that is not empty holds something of theirs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub destination: Destination,
    pub devices: Vec<Device>,
    pub countries: Vec<Country>,
    pub languages: Vec<Language>,
    /// Its share of the visitors, among the weighted targets that they match.
    pub weight: Option<u32>,
}

impl Target {
    /// Roughly its bytes.
    pub(crate) fn weight(&self) -> usize {
        let languages: usize = self.languages.iter().map(|language| language.0.len() + 1).sum();
        self.destination.as_str().len() + self.devices.len() + 2 * self.countries.len() + languages
    }
}

/// A system or a form. A visitor is usually one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Device {
    Ios,
    Android,
    Windows,
    Macos,
    Linux,
    Mobile,
    Tablet,
    Desktop,
}

impl Device {
    pub const ALL: [Self; 8] = [
        Self::Ios,
        Self::Android,
        Self::Windows,
        Self::Macos,
        Self::Linux,
        Self::Mobile,
        Self::Tablet,
        Self::Desktop,
    ];

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|device| device.as_str().eq_ignore_ascii_case(text))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ios => "ios",
            Self::Android => "android",
            Self::Windows => "windows",
            Self::Macos => "macos",
            Self::Linux => "linux",
            Self::Mobile => "mobile",
            Self::Tablet => "tablet",
            Self::Desktop => "desktop",
        }
    }
}

/// Two capital letters, as in ISO 3166-1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Country([u8; 2]);

impl Country {
    pub fn parse(text: &str) -> Option<Self> {
        let letters: [u8; 2] = text.as_bytes().try_into().ok()?;
        let is_letters = letters.iter().all(u8::is_ascii_alphabetic);
        is_letters.then(|| Self(letters.map(|letter| letter.to_ascii_uppercase())))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

/// A language tag in small letters, such as `de` or `pt-br`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Language(SmolStr);

impl Language {
    /// What BCP 47 asks programs to have room for.
    const MAX_BYTES: usize = 35;

    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(['-', '_']);
        let is_primary = |part: &str| {
            matches!(part.len(), 2 | 3) && part.bytes().all(|b| b.is_ascii_alphabetic())
        };
        let is_subtag = |part: &str| {
            (1..=8).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_alphanumeric())
        };
        let is_tag = text.len() <= Self::MAX_BYTES
            && parts.next().is_some_and(is_primary)
            && parts.all(is_subtag);
        is_tag.then(|| Self(text.to_ascii_lowercase().replace('_', "-").into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

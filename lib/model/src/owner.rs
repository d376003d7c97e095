//! Owners, the teams to which links and keys belong.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use terse_format::Field;
use unicode_normalization::UnicodeNormalization;

use crate::{OwnerId, Role};

/// An owner is a team. It is never removed, since its links may remain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub id: OwnerId,
    pub name: OwnerName,
    #[serde(with = "Field::<2>")]
    pub settings: OwnerSettings,
}

/// These are the settings that an admin can change on an owner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnerSettings {
    /// Whether its keys and people are refused. Its links still redirect.
    pub disabled: bool,
    pub max_links: Option<u64>,
    /// A name from the IANA database.
    pub time_zone: Option<SmolStr>,
    /// The role that each of these groups of the identity provider has in this owner.
    pub groups: BTreeMap<SmolStr, Role>,
}

impl OwnerSettings {
    pub const MAX_GROUPS: usize = 32;
    pub const MAX_GROUP_BYTES: usize = 256;
}

/// An owner name is the unique name of an owner, in Unicode NFC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OwnerName(SmolStr);
crate::text::impl_text!(OwnerName);

/// The error for a text that is not an owner name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be 1 to {} bytes of text, without control characters", OwnerName::MAX_BYTES)]
pub struct OwnerNameError;

impl OwnerName {
    pub const MAX_BYTES: usize = 96;
    pub const ADMIN: Self = Self(SmolStr::new_inline("admin"));
    pub const ANONYMOUS: Self = Self(SmolStr::new_inline("anonymous"));

    pub fn parse(text: &str) -> Result<Self, OwnerNameError> {
        let text = text.trim();
        let is_name =
            (1..=Self::MAX_BYTES).contains(&text.len()) && !text.contains(char::is_control);
        is_name.then(|| Self(text.nfc().collect())).ok_or(OwnerNameError)
    }

    /// Returns a text that is the same for all names that differ only by case. Going through upper
    /// case makes `ß` match `SS`.
    pub fn folded(&self) -> SmolStr {
        self.0.to_uppercase().to_lowercase().nfc().collect()
    }
}

//! Browsers, systems and forms of device. Each is stored as its place in a list, so the lists only
//! grow, at their ends. The first of each stands for all that is not listed.

use serde::{Deserialize, Serialize};

macro_rules! listed {
    ($(#[$doc:meta])* $name:ident, $bits:literal, $names:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $name(pub(super) u8);

        impl $name {
            pub const UNKNOWN: Self = Self(0);
            pub const NAMES: &[&str] = $names;
            /// How many there can ever be.
            pub(super) const ROOM: usize = 1 << $bits;

            pub fn named(name: &str) -> Option<Self> {
                const { assert!(Self::NAMES.len() <= Self::ROOM) };
                Self::NAMES.iter().position(|known| *known == name).map(|at| Self(at as u8))
            }

            /// One that only a later release knows is unknown.
            pub fn as_str(self) -> &'static str {
                Self::NAMES.get(usize::from(self.0)).unwrap_or(&Self::NAMES[0])
            }
        }
    };
}

listed! {
    /// A family of browsers, or an app that has one built in.
    Browser, 8, &["unknown", "Chrome", "Safari", "Firefox"]
}

listed! {
    System, 6, &["unknown", "Windows", "Android", "iOS"]
}

listed! {
    /// The kind of a device.
    Form, 3, &["unknown", "desktop", "mobile", "tablet"]
}

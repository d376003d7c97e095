//! Lets stored and sent types change between releases.
//!
//! The codec is positional: it writes neither the names nor the lengths of fields. Each encoded
//! value therefore begins with the [`Format`] that it is written in, and each type says in which
//! format it gained a part or replaced its layout. This follows Garage's `Migrate` trait, but also
//! works for a type that is nested in others, which need not change with it.
//!
//! | Change | Declared by | In an older format |
//! |---|---|---|
//! | A new field | `#[serde(with = "Field::<2>")]` | Only its default value can be written |
//! | A new field that only informs | `#[serde(with = "Advisory::<2>")]` | It is left out |
//! | A new variant, at the enum's end | `#[serde(with = "Variant::<2>")]` | It cannot be written |
//! | A new layout | [`Versioned`] and [`versioned!`] | The type's predecessor is written |
//!
//! A value is stored in the oldest format that can hold it, so its bytes depend on the value alone.
//! Replicas therefore stay identical while their releases differ, and nothing newer reaches a disk
//! until a feature that needs it is used. The cluster version holds those features back.

pub mod codec;

use std::{cell::Cell, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, ser::Error};

/// The release of this build, as operators see it.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// A version of the layout of everything that Terse stores and sends. A cluster's version is the
/// newest format that it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Format(pub u8);

thread_local! {
    /// The format of the value that is being encoded or decoded. serde has no way to pass it down.
    static CURRENT: Cell<Format> = const { Cell::new(Format::NEWEST) };
}

impl Format {
    pub const FIRST: Self = Self(1);
    pub const NEWEST: Self = Self(2);

    /// Returns every format that this release reads and writes, oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (Self::FIRST.0..=Self::NEWEST.0).map(Self)
    }

    /// Makes the types that `work` serializes or deserializes use this format. Elsewhere, as in
    /// JSON, they use the newest.
    pub fn scope<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(self);
        let result = work();
        CURRENT.set(outer);
        result
    }

    /// Returns whether the value that is being encoded or decoded has this format or a later one.
    pub fn is_in_use(self) -> bool {
        CURRENT.get() >= self
    }

    fn is_needed<E: Error>(self) -> E {
        E::custom(format_args!("the value needs format {self}"))
    }
}

impl Default for Format {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A field that was added in format `N`. Values from older formats have its default.
pub struct Field<const N: u8>;

impl<const N: u8> Field<N> {
    pub fn serialize<T, S>(value: &T, serializer: S) -> Result<S::Ok, S::Error>
    where
        T: Serialize + Default + PartialEq,
        S: Serializer,
    {
        if Format(N).is_in_use() || *value == T::default() {
            Advisory::<N>::serialize(value, serializer)
        } else {
            Err(Format(N).is_needed())
        }
    }

    pub fn deserialize<'de, T, D>(deserializer: D) -> Result<T, D::Error>
    where
        T: Deserialize<'de> + Default,
        D: Deserializer<'de>,
    {
        Advisory::<N>::deserialize(deserializer)
    }
}

/// A message's field that was added in format `N`, and that an older receiver can do without. A
/// stored type must not have one, since storing would drop it.
pub struct Advisory<const N: u8>;

impl<const N: u8> Advisory<N> {
    pub fn serialize<T: Serialize, S: Serializer>(
        value: &T,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        if Format(N).is_in_use() {
            value.serialize(serializer)
        } else {
            serializer.serialize_unit()
        }
    }

    pub fn deserialize<'de, T, D>(deserializer: D) -> Result<T, D::Error>
    where
        T: Deserialize<'de> + Default,
        D: Deserializer<'de>,
    {
        if Format(N).is_in_use() { T::deserialize(deserializer) } else { Ok(T::default()) }
    }
}

/// The content of an enum's variant that was added in format `N`.
pub struct Variant<const N: u8>;

impl<const N: u8> Variant<N> {
    pub fn serialize<T: Serialize, S: Serializer>(
        value: &T,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        if Format(N).is_in_use() { value.serialize(serializer) } else { Err(Format(N).is_needed()) }
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        T::deserialize(deserializer)
    }
}

/// A type whose layout replaced that of a predecessor, which may itself be `Versioned`.
pub trait Versioned: Sized {
    /// The first format with this layout.
    const SINCE: Format;

    type Previous: Serialize + DeserializeOwned;

    fn from_previous(previous: Self::Previous) -> Self;

    /// Returns `None` if the predecessor cannot hold this value exactly.
    fn to_previous(&self) -> Option<Self::Previous>;

    #[doc(hidden)]
    fn serialize_previous<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_previous().ok_or_else(|| Self::SINCE.is_needed())?.serialize(serializer)
    }
}

/// Implements serde's traits for a [`Versioned`] type, which derives its present layout with
/// `#[serde(remote = "Self")]`.
#[macro_export]
macro_rules! versioned {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if <Self as $crate::Versioned>::SINCE.is_in_use() {
                    <$name>::serialize(self, serializer)
                } else {
                    $crate::Versioned::serialize_previous(self, serializer)
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if <Self as $crate::Versioned>::SINCE.is_in_use() {
                    <$name>::deserialize(deserializer)
                } else {
                    serde::Deserialize::deserialize(deserializer)
                        .map($crate::Versioned::from_previous)
                }
            }
        }
    };
}

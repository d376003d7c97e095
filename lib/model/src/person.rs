//! People who sign in through the identity provider.

use serde::{Deserialize, Serialize};

use crate::PersonId;

/// A person is somebody who has signed in. The record stays, so that histories can name them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    pub id: PersonId,
    pub identity: Identity,
    /// Their email address or user name, as the provider last gave it.
    pub name: String,
}

impl Person {
    pub const MAX_NAME_BYTES: usize = 254;
}

/// An identity is a hash of the provider's issuer and its subject for a person. Unlike an email
/// address, that pair is never given to somebody else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity(pub [u8; 16]);

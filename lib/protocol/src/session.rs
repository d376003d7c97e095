//! The stored session of a person who has signed in through the identity provider.

use serde::{Deserialize, Serialize};
use terse_model::{OwnerId, PersonId, WallTime};

/// A session is stored under the hash of its token, which only the browser or command line has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub person: PersonId,
    /// The person's groups as of `checked_at`. Their roles follow from these at each request.
    pub groups: Vec<String>,
    /// The owner that the person acts as.
    pub owner: OwnerId,
    /// Whether `terse login` began it.
    pub is_for_command_line: bool,
    pub created_at: WallTime,
    pub checked_at: WallTime,
    /// One router is checking the session with the provider, and the others wait until then. A
    /// provider may end a session whose refresh token is used twice.
    pub checking_until: Option<WallTime>,
    /// The provider's tokens, encrypted with a key that derives from the session's own token.
    pub provider_tokens: Vec<u8>,
}

impl Session {
    pub fn approximate_bytes(&self) -> usize {
        self.provider_tokens.len() + self.groups.iter().map(String::len).sum::<usize>()
    }
}

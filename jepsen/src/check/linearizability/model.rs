//! One link as `docs/reference/api.md` describes it, if calls came one at a time.

use crate::history::{Call, Change, Reply};

/// `State` is a link's state. Each write adds one to the version, so one applied twice shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum State<'a> {
    Absent,
    Live { version: u64, url: &'a str, disabled: bool },
    Deleted { version: u64 },
}

impl<'a> State<'a> {
    /// Returns the state that `reply` shows, if it shows a whole one.
    pub fn shown_by(reply: &'a Reply) -> Option<Self> {
        match reply {
            Reply::Link { url, disabled, version, .. } => {
                Some(Self::Live { version: (*version)?, url, disabled: *disabled })
            }
            _ => None,
        }
    }

    pub fn version(self) -> u64 {
        match self {
            Self::Absent => 0,
            Self::Live { version, .. } | Self::Deleted { version } => version,
        }
    }

    /// Returns the state after `call`, or its refusal. Only an alias can be claimed after a delete.
    pub fn apply(self, call: &'a Call, is_alias: bool) -> Result<Self, Reply> {
        let version = self.version() + 1;
        match (call, self) {
            (Call::Generate { url, .. } | Call::Claim { url, .. }, Self::Absent) => {
                Ok(Self::Live { version, url, disabled: false })
            }
            (Call::Claim { url, .. }, Self::Deleted { .. }) if is_alias => {
                Ok(Self::Live { version, url, disabled: false })
            }
            (Call::Generate { .. } | Call::Claim { .. }, _) => Err(Reply::Taken),
            (_, Self::Absent) => Err(Reply::NotFound { stale: false }),
            (_, Self::Deleted { .. }) => Err(Reply::Gone { stale: false }),
            _ if call.if_match().is_some_and(|tag| tag != self.version()) => Err(Reply::Outdated),
            (Call::Edit { change, .. }, Self::Live { url, disabled, .. }) => Ok(match change {
                Change::Url(url) => Self::Live { version, url, disabled },
                Change::Disabled(disabled) => Self::Live { version, url, disabled: *disabled },
            }),
            (Call::Delete { .. }, _) => Ok(Self::Deleted { version }),
            (Call::Undo { .. }, _) => unreachable!("links with undos have a checker of their own"),
            (Call::Get { .. } | Call::Visit { .. }, _) => Ok(self),
        }
    }

    /// Whether a call that succeeded and left this state could give `reply`.
    pub fn explains(self, reply: &Reply) -> bool {
        match (self, reply) {
            (
                Self::Live { url, disabled, .. },
                Reply::Link { url: u, disabled: d, version, .. },
            ) => (url, disabled) == (u, *d) && version.is_none_or(|v| v == self.version()),
            (Self::Deleted { .. }, Reply::Deleted) => true,
            _ => false,
        }
    }
}

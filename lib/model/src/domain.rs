//! Short domains.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use terse_format::Field;

use crate::{CaseRule, Destination, DomainId, HostName, Length, OwnerId};

/// A domain is a host name with its own namespace of codes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Domain {
    pub id: DomainId,
    /// The host in its short URLs. The default domain has none, and serves any unknown host.
    pub host: Option<HostName>,
    /// Whether it was deleted. Its links are kept but not served, and none can be added.
    pub retired: bool,
    pub settings: DomainSettings,
}

/// These are the settings that an admin can change on a domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DomainSettings {
    /// The URL that `/` redirects to.
    pub home: Option<Destination>,
    /// The URL that an unknown code redirects to. It may contain `{code}`, or `%7Bcode%7D` in its
    /// path.
    pub fallback: Option<Destination>,
    /// The length of generated codes.
    pub length: Option<Length>,
    /// The lifetime of links that are created without an expiry.
    pub lifetime: Option<Duration>,
    #[serde(with = "Field::<2>")]
    pub case: CaseRule,
    /// The only owners that may create links on it.
    #[serde(with = "Field::<2>")]
    pub owners: Option<Vec<OwnerId>>,
}

impl DomainSettings {
    /// This limits each of `home` and `fallback`.
    pub const MAX_URL_BYTES: usize = 1024;
    pub const MAX_OWNERS: usize = 1000;

    pub fn is_open_to(&self, owner: OwnerId) -> bool {
        self.owners.as_ref().is_none_or(|owners| owners.contains(&owner))
    }
}

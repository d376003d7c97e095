//! A link as the API shows it: as JSON, or as a QR code.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Actor, Target, fields::words};

/// A link as its owner sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Link {
    pub code: String,
    pub short_url: String,
    /// The destination, as visitors are sent to it.
    pub url: String,
    /// The host of its domain, or `null` on the default domain.
    #[schema(required)]
    pub domain: Option<String>,
    pub owner: String,
    #[schema(required)]
    pub title: Option<String>,
    pub tags: Vec<String>,
    pub disabled: bool,
    /// Whether a scanner or an admin has blocked it. A block by a destination rule is not shown
    /// here.
    pub blocked: bool,
    #[schema(required)]
    pub starts_at: Option<Timestamp>,
    #[schema(required)]
    pub expires_at: Option<Timestamp>,
    #[schema(required)]
    pub max_visits: Option<u64>,
    /// How many visits remain, or `null` if it has no `max_visits`.
    #[schema(required)]
    pub visits_left: Option<u64>,
    /// Whether it has a password.
    pub protected: bool,
    /// The HTTP status of its redirects.
    pub redirect: u16,
    pub forward_query: bool,
    /// Whether what follows the code in a visit's path is added to the destination's path.
    #[serde(default)]
    #[schema(required)]
    pub forward_path: bool,
    #[schema(required)]
    pub fallback_url: Option<String>,
    pub targets: Vec<Target>,
    /// The total of clicks by people, or `null` if that could not be read in time. It lags by a few
    /// seconds, and does not affect the ETag.
    #[schema(required)]
    pub clicks: Option<u64>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// It is `null` for a link that was made before the cluster kept history.
    #[schema(required)]
    pub created_by: Option<Actor>,
    /// Who last changed it, or else made it.
    #[schema(required)]
    pub updated_by: Option<Actor>,
}

/// The image format of a QR code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum QrFormat {
    Svg,
    Png,
}

words!(QrFormat { Svg: "svg", Png: "png" });

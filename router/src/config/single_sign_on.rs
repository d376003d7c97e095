//! The settings of single sign-on.

use std::{str::FromStr, time::Duration};

use openidconnect::IssuerUrl;
use url::{Host, Url};

/// How people sign in through an OpenID Connect provider.
pub struct SingleSignOn {
    pub issuer: Issuer,
    pub client_id: String,
    /// Without one, the router is a public client, which only PKCE protects.
    pub client_secret: Option<String>,
    /// The members of these groups are admins of the cluster.
    pub admin_groups: Vec<String>,
    /// The name of the claim that lists a person's groups.
    pub groups_claim: String,
    /// The scopes besides `openid`. Without them, the usual ones that the provider offers.
    pub scopes: Option<Vec<String>>,
    /// The longest that a session is used without asking the provider about it.
    pub recheck: Duration,
    /// Without it, it follows from the base URL or from the request's `Host`.
    pub redirect_url: Option<Url>,
}

/// The URL that identifies a provider. Its text is compared exactly with that in tokens.
#[derive(Clone, Debug)]
pub struct Issuer(pub(crate) IssuerUrl);

/// The error for a text that is not an [`Issuer`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("must be an https URL without a query, or an http URL on loopback")]
pub struct IssuerError;

impl FromStr for Issuer {
    type Err = IssuerError;

    fn from_str(text: &str) -> Result<Self, IssuerError> {
        let issuer = IssuerUrl::new(text.trim().to_owned()).ok();
        let issuer = issuer.filter(|it| is_protected(it.url()) && it.url().query().is_none());
        issuer.map(Self).ok_or(IssuerError)
    }
}

/// Whether nobody on the network can read or change what is sent to `url`.
pub(crate) fn is_protected(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

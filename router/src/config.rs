//! The settings that the other layers read, and the ports that the router listens on.

mod address_policy;
mod network;
mod ports;
mod sealer;
mod single_sign_on;
mod tls;

pub(crate) use address_policy::{AddressPolicy, PrivateAddress};
pub use network::{Network, NetworkError};
pub(crate) use ports::{Port, Ports};
use reqwest::{Client, ClientBuilder, Url, redirect::Policy};
pub(crate) use sealer::Sealer;
pub(crate) use single_sign_on::is_protected;
pub use single_sign_on::{Issuer, IssuerError, SingleSignOn};
use terse_model::BaseUrl;
pub use tls::{Tls, TlsError};

/// The settings that both the service and the HTTP layer read. They do not change after the start.
pub(crate) struct Settings {
    /// The default domain's URL. Without it, short URLs are made from each request's `Host`.
    pub base_url: Option<BaseUrl>,
    /// The base URL's path, or an empty string.
    pub base_path: String,
    pub ports: Ports,
    /// Whether a caller without a key may create a plain link.
    pub anonymous: bool,
    /// Whether a destination may be a private address.
    pub allow_private: bool,
    /// Whether new destinations are queued for the scanner.
    pub scan: bool,
    pub webhook_policy: AddressPolicy,
    /// Its keys derive from the cluster's secret, which no backup or data folder holds.
    pub sealer: Sealer,
}

/// Starts to build a client for `url`. It uses no proxy and follows no redirect.
pub(crate) fn http_client(url: &Url) -> ClientBuilder {
    #[expect(deprecated, reason = "the post-quantum provider adds minutes of C to each build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().no_proxy().redirect(Policy::none());
    // Loading the system's certificates fails in an image that has none.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}

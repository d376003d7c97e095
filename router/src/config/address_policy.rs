//! The addresses to which the router may send requests.

use std::net::IpAddr;

use reqwest::Url;
use terse_model::{Webhook, is_private_address};

use super::network::Network;

/// An address policy allows all public addresses, and some private ones.
#[derive(Clone, Debug)]
pub(crate) enum AddressPolicy {
    /// For URLs that the operator has set.
    Any,
    PublicAnd(Vec<Network>),
}

/// The error for a host that has no address which the policy allows.
#[derive(Debug, thiserror::Error)]
#[error("its address is private, and is not in the router's --webhook-allow")]
pub(crate) struct PrivateAddress;

impl AddressPolicy {
    pub fn allows(&self, address: IpAddr) -> bool {
        let Self::PublicAnd(allowed) = self else { return true };
        !is_private_address(address) || allowed.iter().any(|network| network.contains(address))
    }

    /// Checks a URL whose host is an address. A name is checked when it is resolved.
    pub fn check_host(&self, url: &Url) -> Result<(), PrivateAddress> {
        let address = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
        if address.is_none_or(|address| self.allows(address)) {
            Ok(())
        } else {
            Err(PrivateAddress)
        }
    }

    /// Parses a webhook's URL, and refuses one that can never be reached.
    pub fn check(&self, text: &str) -> Result<Url, String> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("must be a URL that starts with http:// or https://")?;
        if url.as_str().len() > Webhook::MAX_URL_BYTES {
            return Err(format!("is longer than {} bytes", Webhook::MAX_URL_BYTES));
        }
        self.check_host(&url).map(|()| url).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_address_is_refused_in_every_spelling_unless_it_is_allowed() {
        let policy = AddressPolicy::PublicAnd(vec!["10.1.0.0/16".parse().unwrap()]);
        let is_allowed = |host: &str| policy.check(&format!("http://{host}/")).is_ok();
        for host in ["127.0.0.1", "0x7f.1", "2130706433", "[::1]", "[::ffff:10.2.0.1]", "10.2.0.1"]
        {
            assert!(!is_allowed(host), "{host}");
        }
        for host in ["10.1.2.3", "[::ffff:10.1.0.1]", "203.0.113.7", "example.com"] {
            assert!(is_allowed(host), "{host}");
        }
    }
}

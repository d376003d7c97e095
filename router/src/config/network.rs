//! Blocks of IP addresses, as settings name them.

use std::{net::IpAddr, str::FromStr};

use ipnet::{IpNet, Ipv4Net};

/// An IP address or a CIDR block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network(IpNet);

/// The error for text that is not a [`Network`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not an address such as 10.0.0.7, or a block such as 10.0.0.0/8 or fd00::/8")]
pub struct NetworkError;

impl Network {
    pub(crate) fn contains(self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl FromStr for Network {
    type Err = NetworkError;

    fn from_str(text: &str) -> Result<Self, NetworkError> {
        let text = text.trim();
        let single = || text.parse::<IpAddr>().map(IpNet::from);
        let block = text.parse::<IpNet>().or_else(|_| single()).map_err(|_| NetworkError)?;
        let unmapped = || match block {
            IpNet::V6(block) => {
                let bits = block.prefix_len().checked_sub(96)?;
                Ipv4Net::new(block.addr().to_ipv4_mapped()?, bits).ok()
            }
            IpNet::V4(_) => None,
        };
        Ok(Self(unmapped().map_or(block, IpNet::from)))
    }
}

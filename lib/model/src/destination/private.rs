//! Recognises hosts that are reachable only inside the visitor's own machine or network.
//!
//! A link to one would let an attacker point a visitor's browser at their router or printer. Only
//! the text is checked. Names are not resolved, so a public name for a private address passes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Host;

/// Domains that public DNS never serves (RFC 6761, 6762 and 8375, and ICANN's `internal`), and
/// the one that many hosts files give to loopback.
const PRIVATE_DOMAINS: [&str; 5] = ["localhost", "local", "home.arpa", "internal", "localdomain"];

/// The URL parser has already lowercased names and normalised every notation of an address.
pub(crate) fn is_private(host: &Host<&str>) -> bool {
    match *host {
        Host::Domain(name) => is_private_name(name),
        Host::Ipv4(address) => is_private_v4(address),
        Host::Ipv6(address) => is_private_v6(address),
    }
}

/// Whether the public internet does not route to this address.
pub fn is_private_address(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_private_v4(address),
        IpAddr::V6(address) => is_private_v6(address),
    }
}

pub(super) fn is_private_name(name: &str) -> bool {
    let name = name.trim_end_matches('.');
    PRIVATE_DOMAINS.iter().any(|domain| {
        name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    })
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || matches!(
            address.octets(),
            [0, ..] // "This network"; 0.0.0.0 reaches loopback.
                | [100, 64..=127, ..] // Carrier-grade NAT, and many VPNs.
                | [192, 0, 0, _] // Protocol assignments.
                | [198, 18..=19, ..] // Benchmarking networks.
                | [224..=255, ..] // Multicast, reserved and broadcast.
        )
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    let v4 = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // These embed an IPv4 address: compatible (including :: and ::1), mapped, NAT64 and 6to4.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_private_v4(v4(high, low)),
        // NAT64 for local use, and the former site-local block.
        [0x64, 0xff9b, 1, ..] | [0xfec0..=0xfeff, ..] => true,
        _ => address.is_unique_local() || address.is_unicast_link_local() || address.is_multicast(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged_private(host: &str) -> bool {
        is_private(&url::Url::parse(&format!("http://{host}/")).unwrap().host().unwrap())
    }

    #[test]
    fn private_hosts_are_known_in_every_spelling() {
        let hosts = "
            localhost LOCALHOST. app.localhost ｌocalhost %6cocalhost localhost.localdomain
            printer.local printer.local.. db.corp.internal nas.home.arpa
            127.0.0.1 127.1 127.0.0.1. 0x7f.1 0177.0.0.1 2130706433 0 0.1.2.3
            10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.0.1 100.64.0.1 100.127.0.1
            192.0.0.8 198.19.0.1 224.0.0.1 255.255.255.255
            [::] [::1] [fc00::1] [fd12::1] [fe80::1] [fec0::1] [ff02::1] [64:ff9b:1::1]
            [::ffff:127.0.0.1] [::10.0.0.1] [64:ff9b::192.168.0.1] [2002:c0a8:1::]";
        for host in hosts.split_whitespace() {
            assert!(judged_private(host), "{host}");
        }
    }

    #[test]
    fn their_neighbours_are_public() {
        let hosts = "
            localhost.example.com local.example.com example.notlocal 10.0.0.1.example.com
            9.255.255.255 11.0.0.1 172.15.0.1 172.32.0.1 100.63.0.1 100.128.0.1 203.0.113.7
            [2001:db8::1] [::ffff:203.0.113.7] [64:ff9b::203.0.113.7] [2002:cb00:7107::]";
        for host in hosts.split_whitespace() {
            assert!(!judged_private(host), "{host}");
        }
    }
}

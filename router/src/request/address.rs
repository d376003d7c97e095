//! Finds the address of the client that sent a request.
//!
//! Each proxy appends its caller's address to a header. So the header can be trusted from the right
//! for as long as it names trusted proxies. The client can forge everything further left.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    sync::Once,
};

use http::{HeaderMap, HeaderName, header::FORWARDED};
use serde::Serialize;

use crate::config::Network;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The most entries that are read, which is more proxies than any real request passes.
const MAX_HOPS: usize = 16;

/// A client's IP address. An IPv4 address is never held in its IPv6-mapped form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub(crate) struct ClientAddress(pub IpAddr);

impl ClientAddress {
    /// Returns the key for rate limits. An IPv6 client has a whole /64 to pick addresses from.
    pub fn subscriber(self) -> IpAddr {
        match self.0 {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }
}

impl fmt::Display for ClientAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The client to which a request's wrong guesses at codes and passwords are charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    /// See [`ClientAddress::subscriber`].
    pub subscriber: IpAddr,
    /// The private peer that named the subscriber, if no proxies are configured. It is probably a
    /// proxy, so its callers are counted apart. But it may pass on what a client made up.
    pub unverified_proxy: Option<IpAddr>,
}

impl Source {
    /// Returns the address that the client cannot choose.
    pub fn verified(self) -> IpAddr {
        self.unverified_proxy.unwrap_or(self.subscriber)
    }
}

impl From<ClientAddress> for Source {
    fn from(client: ClientAddress) -> Self {
        Self { subscriber: client.subscriber(), unverified_proxy: None }
    }
}

/// The header that the trusted proxies write. The other header is never read, because they pass it
/// on as the client sent it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ForwardingHeader {
    #[default]
    XForwardedFor,
    /// The `Forwarded` header of RFC 7239.
    Forwarded,
}

/// The reverse proxies whose forwarding header the router trusts.
#[derive(Clone, Debug, Default)]
pub struct Proxies {
    pub trusted: Vec<Network>,
    pub header: ForwardingHeader,
}

impl Proxies {
    pub(crate) fn trusts(&self, address: IpAddr) -> bool {
        self.trusted.iter().any(|network| network.contains(address))
    }

    /// Returns the rightmost untrusted address. A proxy that names no caller counts as the client.
    pub(crate) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> ClientAddress {
        if self.trusted.is_empty() {
            warn_if_forwarded(peer, headers);
        }
        self.follow(peer, headers, |address| self.trusts(address))
    }

    /// As [`Self::client`], but with no proxies configured, private peers are taken for proxies.
    pub(crate) fn source(&self, peer: IpAddr, headers: &HeaderMap) -> Source {
        let client = self.client(peer, headers);
        let named = self.trusted.is_empty().then(|| self.follow(peer, headers, is_private));
        match named.filter(|named| *named != client) {
            Some(named) => Source { unverified_proxy: Some(client.subscriber()), ..named.into() },
            None => client.into(),
        }
    }

    fn follow(
        &self,
        peer: IpAddr,
        headers: &HeaderMap,
        is_proxy: impl Fn(IpAddr) -> bool,
    ) -> ClientAddress {
        let mut client = peer;
        let mut callers = self.callers(headers).take(MAX_HOPS);
        while is_proxy(client)
            && let Some(Some(caller)) = callers.next()
        {
            client = caller;
        }
        ClientAddress(client.to_canonical())
    }

    /// Lists the header's addresses from the right. `None` stands for an entry that holds none.
    fn callers(&self, headers: &HeaderMap) -> impl Iterator<Item = Option<IpAddr>> {
        let is_standard = self.header == ForwardingHeader::Forwarded;
        let lines = headers.get_all(if is_standard { FORWARDED } else { X_FORWARDED_FOR });
        let entries = lines.into_iter().rev().flat_map(|line| from_right(line.as_bytes(), b','));
        entries.map(move |entry| node(if is_standard { for_parameter(entry)? } else { entry }))
    }
}

/// Whether the address is one that a proxy in the operator's own network could have.
fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        // Clouds and Kubernetes also use the block of carrier-grade NAT.
        IpAddr::V4(v4) => {
            v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || matches!(v4.octets(), [100, 64..=127, ..])
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

fn warn_if_forwarded(peer: IpAddr, headers: &HeaderMap) {
    static WARNING: Once = Once::new();
    if !WARNING.is_completed()
        && [X_FORWARDED_FOR, FORWARDED].iter().any(|name| headers.contains_key(name))
    {
        WARNING.call_once(|| {
            tracing::warn!(
                "{peer} sent a forwarding header, which is not trusted; if it is your proxy, name it \
                 in --trusted-proxies, or logs and statistics show all its clients as one address"
            );
        });
    }
}

/// Splits `text` at separators outside quotes. It works from the right, so that nothing a client
/// wrote, such as an open quote, changes how a proxy's part is read.
fn from_right(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    let parts = std::iter::from_fn(move || {
        let (text, mut quoted) = (rest?, false);
        let at = (0..text.len()).rfind(|&at| {
            // Inside quotes, a quote is either escaped or the one that opened them.
            quoted ^= text[at] == b'"' && !(quoted && text[..at].ends_with(b"\\"));
            text[at] == separator && !quoted
        });
        rest = at.map(|at| &text[..at]);
        Some(text[at.map_or(0, |at| at + 1)..].trim_ascii())
    });
    parts.filter(|part| !part.is_empty())
}

fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    let mut pairs = from_right(element, b';').filter_map(|pair| pair.split_at_checked(4));
    pairs.find(|(name, _)| name.eq_ignore_ascii_case(b"for=")).map(|(_, value)| value)
}

/// Parses an address as proxies write it: perhaps in quotes, in brackets, or with a port.
fn node(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim_matches('"');
    let with_port = || text.parse::<SocketAddr>().ok().map(|socket| socket.ip());
    text.trim_matches(['[', ']']).parse().ok().or_else(with_port)
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    fn client(header: ForwardingHeader, peer: &str, lines: &[(HeaderName, &[u8])]) -> String {
        let trusted = ["10.0.0.0/8", "fd00::1", "::ffff:192.168.0.0/112"];
        let proxies = Proxies { trusted: trusted.map(|text| text.parse().unwrap()).into(), header };
        let value = |line| HeaderValue::from_bytes(line).unwrap();
        let headers = lines.iter().map(|(name, line)| (name.clone(), value(line))).collect();
        proxies.client(peer.parse().unwrap(), &headers).to_string()
    }

    #[test]
    fn the_client_is_the_rightmost_address_that_is_not_trusted() {
        let cases: [(&str, &[&[u8]], &str); 11] = [
            ("203.0.113.9", &[b"198.51.100.1"], "203.0.113.9"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &[b"198.51.100.1, 203.0.113.9, 10.0.0.2"], "203.0.113.9"),
            ("10.0.0.1", &[b"198.51.100.1", b"203.0.113.9,", b"192.168.3.4"], "203.0.113.9"),
            ("10.0.0.1", &[b"10.0.0.3, 10.0.0.2"], "10.0.0.3"),
            ("10.0.0.1", &[b"198.51.100.1, unknown, 10.0.0.2"], "10.0.0.2"),
            ("10.0.0.1", &[b"\xff\", 203.0.113.9:4711"], "203.0.113.9"),
            ("::ffff:10.0.0.1", &[b"::ffff:203.0.113.9"], "203.0.113.9"),
            ("fd00::1", &[b"[2001:db8::7]:80"], "2001:db8::7"),
            ("fd00::1", &[b"2001:db8::7"], "2001:db8::7"),
            ("fd00::2", &[b"2001:db8::7"], "fd00::2"),
        ];
        for (peer, lines, expected) in cases {
            let mut lines: Vec<_> = lines.iter().map(|line| (X_FORWARDED_FOR, *line)).collect();
            lines.push((FORWARDED, b"for=192.0.2.66"));
            assert_eq!(client(ForwardingHeader::XForwardedFor, peer, &lines), expected);
        }
    }

    #[test]
    fn quotes_in_the_standard_header_smuggle_nothing() {
        for (line, expected) in [
            (
                r#"for=198.51.100.1, proto=https;For="[2001:db8::7]:80", for=10.0.0.2"#,
                "2001:db8::7",
            ),
            (r#"for="192.0.2.66, for=203.0.113.9"#, "203.0.113.9"),
            (r#"for=203.0.113.9;host="a,for=192.0.2.66;b=""#, "203.0.113.9"),
            (r#"for=203.0.113.9;host="a\";for=192.0.2.66;b=\\""#, "203.0.113.9"),
            ("for=192.0.2.66, for=_hidden", "10.0.0.1"),
            ("for=192.0.2.66, proto=https", "10.0.0.1"),
        ] {
            let lines = [(FORWARDED, line.as_bytes()), (X_FORWARDED_FOR, b"192.0.2.66")];
            assert_eq!(client(ForwardingHeader::Forwarded, "10.0.0.1", &lines), expected, "{line}");
        }
    }

    #[test]
    fn a_private_peer_names_its_callers_unless_proxies_are_configured() {
        let source = |trusted: &[&str], peer: &str, line: &str| {
            let trusted = trusted.iter().map(|text| text.parse().unwrap()).collect();
            let headers = [(X_FORWARDED_FOR, line.parse().unwrap())].into_iter().collect();
            let found =
                Proxies { trusted, ..Proxies::default() }.source(peer.parse().unwrap(), &headers);
            format!("{} {}", found.subscriber, found.verified())
        };
        assert_eq!(
            source(&[], "10.0.0.1", "192.0.2.66, 203.0.113.9, 10.0.0.2"),
            "203.0.113.9 10.0.0.1"
        );
        assert_eq!(source(&[], "10.0.0.1", "unknown"), "10.0.0.1 10.0.0.1");
        assert_eq!(source(&[], "198.51.100.1", "203.0.113.9"), "198.51.100.1 198.51.100.1");
        assert_eq!(source(&["10.0.0.2"], "10.0.0.1", "203.0.113.9"), "10.0.0.1 10.0.0.1");
    }

    #[test]
    fn ipv6_counts_by_its_first_half() {
        let subscriber = |text: &str| ClientAddress(text.parse().unwrap()).subscriber();
        assert_eq!(subscriber("2001:db8:0:1::1"), subscriber("2001:db8:0:1:ffff::2"));
        assert_ne!(subscriber("2001:db8:0:1::1"), subscriber("2001:db8:0:2::1"));
        assert_ne!(subscriber("203.0.113.1"), subscriber("203.0.113.2"));
    }
}

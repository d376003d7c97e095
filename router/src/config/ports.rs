//! Which port serves what, and how.

use std::{net::SocketAddr, sync::Arc};

use http::uri::Authority;
use terse_model::{BaseUrl, BaseUrlError};

use super::Tls;

/// One of the two ports on which a router can listen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    Public,
    Api,
}

/// The addresses that a router listens on, and which of them use TLS.
pub(crate) struct Ports {
    public: SocketAddr,
    /// `None` if the API is on the public port.
    api: Option<SocketAddr>,
    tls: Option<Arc<Tls>>,
    api_is_plain: bool,
    listen_url: BaseUrl,
}

impl Ports {
    pub fn new(
        public: SocketAddr,
        api: Option<SocketAddr>,
        tls: Option<Tls>,
        api_is_plain: bool,
    ) -> Result<Self, BaseUrlError> {
        let listen_url = format!("{}://{public}", scheme(tls.is_some())).parse()?;
        Ok(Self { public, api, tls: tls.map(Arc::new), api_is_plain, listen_url })
    }

    pub fn tls(&self, port: Port) -> Option<&Arc<Tls>> {
        self.tls.as_ref().filter(|_| port == Port::Public || !self.api_is_plain)
    }

    pub fn of_api(&self) -> Port {
        if self.api.is_some() { Port::Api } else { Port::Public }
    }

    pub fn api_scheme(&self) -> &'static str {
        scheme(self.tls(self.of_api()).is_some())
    }

    /// Returns the URL at which visitors reach a router that an API caller reached as `host`.
    pub fn public_url(&self, host: &str) -> BaseUrl {
        let named = || {
            let host = match self.api {
                None => host.to_owned(),
                Some(api) if self.public.ip().is_unspecified() || self.public.ip() == api.ip() => {
                    format!("{}:{}", host.parse::<Authority>().ok()?.host(), self.public.port())
                }
                // The API listens on another address, so `host` does not name the public one.
                Some(_) => return None,
            };
            let url = format!("{}://{host}", scheme(self.tls.is_some())).parse().ok();
            url.filter(|url: &BaseUrl| url.path().is_empty())
        };
        named().unwrap_or_else(|| self.listen_url.clone())
    }
}

fn scheme(tls: bool) -> &'static str {
    if tls { "https" } else { "http" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_url_never_names_the_api_port() {
        for (public, api, host, expected) in [
            ("0.0.0.0:8080", None, "sho.rt", "http://sho.rt"),
            ("10.0.0.1:8080", None, "sho.rt/path", "http://10.0.0.1:8080"),
            ("0.0.0.0:80", Some("10.0.0.1:81"), "sho.rt:81", "http://sho.rt"),
            ("[::1]:8080", Some("[::1]:8081"), "[::1]:8081", "http://[::1]:8080"),
            ("10.0.0.1:8080", Some("127.0.0.1:81"), "localhost:81", "http://10.0.0.1:8080"),
            ("10.0.0.1:8080", Some("10.0.0.1:81"), "", "http://10.0.0.1:8080"),
        ] {
            let api = api.map(|api| api.parse().unwrap());
            let ports = Ports::new(public.parse().unwrap(), api, None, false).unwrap();
            assert_eq!(ports.public_url(host).to_string(), expected);
        }
    }
}

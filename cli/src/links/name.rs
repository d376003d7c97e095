//! A link as a user names it: by its code, or by pasting its short URL.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use terse_client::LinkRef;
use terse_model::{BaseUrl, Code, api::DEFAULT_DOMAIN, path};
use url::Url;

use crate::session::Session;
use crate::settings::WrongCall;

#[derive(clap::Args)]
pub struct LinkArg {
    /// A code, or a short URL on any of the cluster's domains
    link: Name,

    /// The short domain of a bare code [default: the default domain]
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
}

impl LinkArg {
    pub async fn find(&self, session: &Session) -> Result<LinkRef<'_>> {
        self.link.find(self.domain.as_deref(), session).await
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    code: Code,
    /// The host of the short URL, if that is what was given.
    host: Option<String>,
    /// Its path before the code, without a final slash.
    base_path: String,
}

impl Name {
    /// Makes sure that a short URL is this cluster's. Otherwise pasting another site's `/docs`
    /// would delete our link of that name.
    pub async fn find<'a>(
        &'a self,
        domain: Option<&'a str>,
        session: &Session,
    ) -> Result<LinkRef<'a>> {
        let link = self.find_host(domain, session).await?;
        if self.host.is_some() {
            let ours = session.read(session.client.get_domain(DEFAULT_DOMAIN)).await?.base_url;
            if ours.parse::<BaseUrl>()?.path() != self.base_path {
                bail!("that is no short URL of ours, which look like {ours}/CODE");
            }
        }
        Ok(link)
    }

    async fn find_host<'a>(
        &'a self,
        domain: Option<&'a str>,
        session: &Session,
    ) -> Result<LinkRef<'a>> {
        let code = self.code.as_str();
        let Some(host) = self.host.as_deref() else { return Ok(LinkRef::new(code, domain)) };
        if domain.is_some_and(|domain| !domain.eq_ignore_ascii_case(host)) {
            bail!(WrongCall::new(format!(
                "the short URL is on {host}, but --domain names another"
            )));
        }
        let on_host = LinkRef::new(code, Some(host));
        match session.client.get(on_host).await {
            // The host is no domain's.
            Err(error) if error.status() == Some(422) => {}
            Err(error) if !matches!(error.status(), Some(404 | 410)) => {
                return Err(session.read_failed(&error));
            }
            _ => return Ok(on_host),
        }
        // The default domain also answers to whatever name the router is reached by.
        if host_of(&session.url).is_some_and(|router| is_same_host(&router, host)) {
            return Ok(code.into());
        }
        match session.client.get(code).await {
            Ok(ours) => bail!("that is another site's URL; our {code} is {}", ours.link.short_url),
            Err(_) => bail!("that is another site's URL; {host} is none of our domains"),
        }
    }

    pub fn code(&self) -> &str {
        self.code.as_str()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.iter().try_for_each(|host| write!(f, "{host}/"))?;
        f.write_str(self.code())
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Name, String> {
        let text = text.trim();
        if !text.contains('/') {
            let code = Code::parse(text).map_err(|error| format!("the code {error}"))?;
            return Ok(Name { code, host: None, base_path: String::new() });
        }
        let text = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
        let url = Url::parse(&text).map_err(|error| format!("not a short URL: {error}"))?;
        let (base_path, last) =
            url.path().trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        // The address of its preview page names a link as well.
        let last = last.trim_end_matches('+');
        match (path::candidates(last).into_iter().next(), host_of(&text)) {
            (Some(exact), Some(host)) => {
                Ok(Name { code: exact.code, host: Some(host), base_path: base_path.to_owned() })
            }
            _ => Err("not a short URL: it does not end in a code".to_owned()),
        }
    }
}

fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.to_owned())
}

fn is_same_host(a: &str, b: &str) -> bool {
    a == b || [a, b].iter().all(|host| ["localhost", "127.0.0.1", "[::1]"].contains(host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_url_gives_its_code_and_host() {
        for (text, host) in [
            ("café", None),
            ("https://sho.rt/caf%C3%A9", Some("sho.rt")),
            ("https://sho.rt/café+", Some("sho.rt")),
            ("sho.rt/s/café/?from=feed", Some("sho.rt")),
            ("http://127.0.0.1:8080/café", Some("127.0.0.1")),
        ] {
            let name: Name = text.parse().unwrap();
            assert_eq!((name.code.as_str(), name.host.as_deref()), ("café", host));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "a b", "..", "https://sho.rt/", "https://", "file:///abc"] {
            assert!(text.parse::<Name>().is_err(), "{text}");
        }
    }
}

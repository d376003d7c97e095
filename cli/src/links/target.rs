//! A link as a user names it: by its code, or by pasting its short URL.

use std::str::FromStr;

use anyhow::{Result, ensure};
use terse_model::{Code, path};
use url::Url;

use super::session::Session;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    code: Code,
    /// The host of the short URL, if that is what was given.
    host: Option<String>,
}

impl Target {
    /// The code, once it is clear that the short URL is this cluster's. Otherwise pasting another
    /// site's `/docs` would delete our link of that name.
    pub async fn code(&self, session: &Session) -> Result<&str> {
        let code = self.code.as_str();
        if self.host.is_some() && self.host != host_of(&session.url) {
            // A router is often reached by an inner name, and only it knows its public one.
            let ours =
                session.client.get(code).await.map_err(|error| session.read_failed(error))?;
            let ours = ours.link.short_url;
            ensure!(
                self.host == host_of(&ours),
                "that is another site's URL; our {code} is {ours}"
            );
        }
        Ok(code)
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Target, String> {
        let text = text.trim();
        if !text.contains('/') {
            let code = Code::parse(text).map_err(|error| format!("the code {error}"))?;
            return Ok(Target { code, host: None });
        }
        let text = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
        let url = Url::parse(&text).map_err(|error| format!("not a short URL: {error}"))?;
        let last = url.path().rsplit('/').find(|segment| !segment.is_empty()).unwrap_or_default();
        match (path::candidates(last).into_iter().next(), host_of(&text)) {
            (Some(exact), Some(host)) => Ok(Target { code: exact.code, host: Some(host) }),
            _ => Err("not a short URL: it does not end in a code".to_owned()),
        }
    }
}

fn host_of(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    Some(match url.host_str()? {
        "127.0.0.1" | "[::1]" => "localhost".to_owned(),
        host => host.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_url_gives_its_code_and_host() {
        for (text, host) in [
            ("café", None),
            ("https://sho.rt/caf%C3%A9", Some("sho.rt")),
            ("sho.rt/s/café/?from=feed", Some("sho.rt")),
            ("http://127.0.0.1:8080/café", Some("localhost")),
        ] {
            let target: Target = text.parse().unwrap();
            assert_eq!((target.code.as_str(), target.host.as_deref()), ("café", host));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "a b", "..", "https://sho.rt/", "https://", "file:///abc"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}

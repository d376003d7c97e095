//! Reads the router's answers.

use std::fmt;

use reqwest::header::{AsHeaderName, ETAG, HeaderMap, LOCATION};
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;

use crate::{Error, Link};

/// Over twice the largest answer, which is a full batch of the longest destinations.
const MAX_BODY_BYTES: usize = 32 << 20;

/// One version of a link, exactly as the router wrote it, quotes included.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ETag(String);

impl ETag {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for ETag {
    fn from(text: String) -> ETag {
        ETag(text)
    }
}

impl fmt::Display for ETag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A link, and the tag that makes a change conditional on its still being so.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Versioned {
    pub link: Link,
    pub etag: ETag,
}

/// What a visitor would be told.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Visit {
    pub status: u16,
    pub location: Option<String>,
    /// The router could not reach a leader, so the answer may be out of date.
    pub stale: bool,
}

/// A response, read to its end so that its connection can be used again.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Answer {
    pub(crate) async fn to(request: RequestBuilder) -> Result<Answer, Error> {
        let mut response = request.send().await.map_err(Error::transport)?;
        let status = response.status();
        let headers = std::mem::take(response.headers_mut());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(Error::transport)? {
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(Error::bad_answer(
                    status,
                    format!("it is over {MAX_BODY_BYTES} bytes"),
                ));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Answer { status, headers, body })
    }

    /// Turns any answer but a success into its error.
    pub(crate) fn success(self) -> Result<Answer, Error> {
        match self.status.as_u16() {
            200..300 => Ok(self),
            400..500 => Err(Error::Refused(self.json()?)),
            500..600 => Err(Error::Unavailable(self.json()?)),
            _ => Err(Error::bad_answer(self.status, "redirects are not followed")),
        }
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::bad_answer(self.status, format!("its body is not the expected JSON: {error}"))
        })
    }

    pub(crate) fn versioned(&self) -> Result<Versioned, Error> {
        let link = self.json()?;
        let etag =
            self.header(ETAG).ok_or_else(|| Error::bad_answer(self.status, "it has no ETag"))?;
        Ok(Versioned { link, etag: ETag(etag) })
    }

    pub(crate) fn visit(&self) -> Visit {
        Visit {
            status: self.status.as_u16(),
            location: self.header(LOCATION),
            stale: self.headers.contains_key("terse-stale"),
        }
    }

    fn header(&self, name: impl AsHeaderName) -> Option<String> {
        self.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    }
}

//! Reads request bodies, within limits of size and time.
//!
//! `Content-Type` is not looked at: `curl -d` sends a wrong one, and a body is JSON or it is not.

use std::{fmt, sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::{Value, error::Category, value::RawValue};
use terse_model::api::{FieldError, MAX_BATCH, NewLink};
use tokio::{sync::Semaphore, time::timeout};

use super::{problem::Problem, room::Room};

/// The longest destination fits even if each of its bytes is written as a JSON escape.
pub(super) const MAX_LINK_BYTES: usize = 64 << 10;

/// A full batch of the longest destinations fits.
pub(super) const MAX_BATCH_BYTES: usize = 9 << 20;

const PATIENCE: Duration = Duration::from_secs(30);

/// A parser's message can quote the input, which must not make an answer large.
const MAX_MESSAGE_CHARS: usize = 200;

fn too_large(limit: usize) -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is over the limit of {limit} bytes"),
    )
}

/// Takes room from `all` as the body arrives. If there is none, the rest is read and dropped, so
/// that the caller gets its 503 and not a broken connection.
pub(super) async fn read(
    mut body: Body,
    limit: usize,
    all: &Arc<Semaphore>,
) -> Result<(Vec<u8>, Room), Problem> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let collect = async {
        let (mut kept, mut size) = (Room::for_call(all).map(|room| (Vec::new(), room)), 0);
        while let Some(frame) = body.frame().await {
            let cut_short = |_| Problem::new(StatusCode::BAD_REQUEST, "the body was cut short");
            let data = frame.map_err(cut_short)?.into_data().unwrap_or_default();
            size += data.len();
            if size > limit {
                return Err(too_large(limit));
            }
            kept = kept.and_then(|(mut bytes, mut room)| {
                room.grow(data.len())?;
                bytes.extend_from_slice(&data);
                Ok((bytes, room))
            });
        }
        Ok(kept?)
    };
    timeout(PATIENCE, collect).await.unwrap_or_else(|_| {
        let detail = format!("the body did not arrive within {} s", PATIENCE.as_secs());
        Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail))
    })
}

pub(super) fn json(body: &[u8]) -> Result<Value, Problem> {
    parse(body)
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    // Windows tools put a byte-order mark before UTF-8.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if body.starts_with(&[0xff, 0xfe]) || body.starts_with(&[0xfe, 0xff]) {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "the body is UTF-16; send JSON as UTF-8",
        ));
    }
    serde_json::from_slice(body).map_err(|error| {
        let message: String = error.to_string().chars().take(MAX_MESSAGE_CHARS).collect();
        match error.classify() {
            Category::Data => {
                let detail = format!("the body must be {{\"links\": [...]}}: {message}");
                Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
            }
            _ => Problem::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {message}")),
        }
    })
}

/// The links of a batch, each with its own verdict.
pub(super) fn batch(
    body: &[u8],
) -> Result<impl ExactSizeIterator<Item = Result<NewLink, Problem>>, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "an object")]
    struct Batch<'a> {
        #[serde(borrow)]
        links: Items<'a>,
    }

    let Items { first, more } = parse::<Batch<'_>>(body)?.links;
    if more > 0 {
        let cause = format!("has {} items, over the limit of {MAX_BATCH}", MAX_BATCH + more);
        return Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            FieldError::new("links", cause).to_string(),
        ));
    }
    Ok(first.into_iter().map(|item| match item.get() {
        text if text.len() > MAX_LINK_BYTES => Err(too_large(MAX_LINK_BYTES)),
        text => Ok(NewLink::from_json(json(text.as_bytes())?)?),
    }))
}

/// A list whose items stay unparsed, since a tree of small values takes many times its text's size.
struct Items<'a> {
    first: Vec<&'a RawValue>,
    /// How many there are past [`MAX_BATCH`].
    more: usize,
}

impl<'de: 'a, 'a> Deserialize<'de> for Items<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Items { first: Vec::new(), more: 0 })
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Items<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`links` to be a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while self.first.len() < MAX_BATCH {
            let Some(item) = items.next_element()? else { return Ok(self) };
            self.first.push(item);
        }
        while items.next_element::<IgnoredAny>()?.is_some() {
            self.more += 1;
        }
        Ok(self)
    }
}

//! Reads request bodies, within limits of size and time.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::{
    memory::{Overloaded, Reservation},
    problem::Problem,
};

const TIMEOUT: Duration = Duration::from_secs(30);

fn too_large(limit: usize) -> Problem {
    let detail = format!("the body is over the limit of {limit} bytes");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

/// Reads a body, and grows `reserved` as it arrives. If there is no memory, the rest is
/// read and dropped, so that the caller gets its 503 and not a broken connection.
pub(super) async fn read(
    mut body: Body,
    limit: usize,
    reserved: Result<Reservation, Overloaded>,
) -> Result<(Vec<u8>, Reservation), Problem> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let collect = async {
        let (mut kept, mut size) = (reserved.map(|reservation| (Vec::new(), reservation)), 0);
        while let Some(frame) = body.frame().await {
            let cut_short = |_| Problem::new(StatusCode::BAD_REQUEST, "the body was cut short");
            let data = frame.map_err(cut_short)?.into_data().unwrap_or_default();
            size += data.len();
            if size > limit {
                return Err(too_large(limit));
            }
            kept = kept.and_then(|(mut bytes, mut reservation)| {
                reservation.grow(data.len())?;
                bytes.extend_from_slice(&data);
                Ok((bytes, reservation))
            });
        }
        Ok(kept?)
    };
    timeout(TIMEOUT, collect).await.unwrap_or_else(|_| {
        let detail = format!("the body did not arrive within {} s", TIMEOUT.as_secs());
        Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail))
    })
}

//! Sends requests and parses responses.

use std::io::Write;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::tls::{self, Alpn};
use super::{Endpoint, Response};

/// This holds any response to a visit, so that one read is enough.
const READ_BYTES: usize = 16 << 10;

/// This is twice the response to a full batch of the longest URLs.
const MAX_RESPONSE_BYTES: usize = 20 << 20;

/// Leaves room for what a proxy in front of the router adds.
const MAX_HEADERS: usize = 32;

/// A `Stream` is a socket, with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// A `Connection` is one keep-alive connection, which reconnects if the server asks it to.
pub struct Connection {
    endpoint: Endpoint,
    host: String,
    stream: Box<dyn Stream>,
    /// Whether the last response asked for a new connection, as proxies do from time to time.
    closing: bool,
    /// The buffers are reused, so that a request allocates nothing.
    json: Vec<u8>,
    request: Vec<u8>,
    received: Vec<u8>,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self {
            endpoint: endpoint.clone(),
            host: endpoint.authority.to_string(),
            stream: open_stream(endpoint).await?,
            closing: false,
            json: Vec::new(),
            request: Vec::new(),
            received: Vec::with_capacity(READ_BYTES),
        })
    }

    /// Whether the next request will open a new connection.
    pub fn is_closing(&self) -> bool {
        self.closing
    }

    pub fn set_key(&mut self, key: &str) {
        self.endpoint.key = key.into();
    }

    /// Sets the `Host` of later visits, which still go to the same server.
    pub fn set_host(&mut self, host: &str) {
        host.clone_into(&mut self.host);
    }

    pub async fn visit(&mut self, code: &str) -> Result<Response<'_>> {
        self.visit_with("GET", code, |_| ()).await
    }

    /// Sends a visit with the extra header lines that `headers` appends.
    pub async fn visit_with(
        &mut self,
        method: &str,
        code: &str,
        headers: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Response<'_>> {
        self.request.clear();
        self.queue(method, code, headers);
        self.exchange().await
    }

    /// Sends a visit for each of `visits` at once, and only then reads their answers.
    pub async fn pipeline<T>(
        &mut self,
        visits: &[T],
        code: impl Fn(&T) -> &str,
        headers: impl Fn(&T, &mut Vec<u8>),
        check: impl Fn(&T, Response<'_>) -> Result<()>,
    ) -> Result<()> {
        self.request.clear();
        visits.iter().for_each(|it| self.queue("GET", code(it), |request| headers(it, request)));
        self.send().await?;
        let mut start = 0;
        for visit in visits {
            let head = self.next_head(start).await?;
            let response = &self.received[start..];
            start += head.body.end;
            check(visit, head.into_response(response))?;
        }
        ensure!(self.received.len() == start, "a response is longer than it declares");
        Ok(())
    }

    fn queue(&mut self, method: &str, code: &str, headers: impl FnOnce(&mut Vec<u8>)) {
        let (base, host) = (&self.endpoint.base, &self.host);
        for part in [method, " ", base, code, " HTTP/1.1\r\nHost: ", host, "\r\n"] {
            self.request.extend_from_slice(part.as_bytes());
        }
        headers(&mut self.request);
        self.request.extend_from_slice(b"\r\n");
    }

    /// Calls the API without a body. `path` is what follows `/api/v1/`.
    pub async fn call(&mut self, method: &str, path: &str) -> Result<Response<'_>> {
        self.json.clear();
        self.send_json(method, path, None).await
    }

    pub async fn call_with(
        &mut self,
        method: &str,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Response<'_>> {
        self.call_with_key(method, path, body, None).await
    }

    /// Calls the API with a body, and with an `Idempotency-Key` if one is given.
    pub async fn call_with_key(
        &mut self,
        method: &str,
        path: &str,
        body: &impl Serialize,
        idempotency_key: Option<u128>,
    ) -> Result<Response<'_>> {
        self.json.clear();
        serde_json::to_writer(&mut self.json, body)?;
        self.send_json(method, path, idempotency_key).await
    }

    async fn send_json(
        &mut self,
        method: &str,
        path: &str,
        idempotency_key: Option<u128>,
    ) -> Result<Response<'_>> {
        let Endpoint { authority, base, key, .. } = &self.endpoint;
        self.request.clear();
        write!(
            self.request,
            "{method} {base}api/v1/{path} HTTP/1.1\r\nHost: {authority}\r\n\
             Authorization: Bearer {key}\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n",
            self.json.len()
        )?;
        if let Some(key) = idempotency_key {
            write!(self.request, "Idempotency-Key: {key:032x}\r\n")?;
        }
        self.request.extend_from_slice(b"\r\n");
        self.request.extend_from_slice(&self.json);
        self.exchange().await
    }

    /// Signs in to the console. Returns the `Cookie` header line for later requests.
    pub async fn sign_in(&mut self) -> Result<String> {
        let form = format!("key={}", self.endpoint.key);
        let length = format!("Content-Length: {}\r\n", form.len());
        self.request.clear();
        self.queue("POST", "-/sign-in", |request| request.extend(length.bytes()));
        self.request.extend(form.bytes());
        self.exchange().await?.expect_status(303)?;
        let head = String::from_utf8_lossy(&self.received);
        let cookie =
            head.lines().find_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next());
        Ok(format!("Cookie: {}\r\n", cookie.context("signing in set no cookie")?))
    }

    async fn exchange(&mut self) -> Result<Response<'_>> {
        self.send().await?;
        let head = self.next_head(0).await?;
        ensure!(self.received.len() == head.body.end, "a response is longer than it declares");
        Ok(head.into_response(&self.received))
    }

    async fn send(&mut self) -> Result<()> {
        if self.closing {
            self.stream = open_stream(&self.endpoint).await?;
        }
        self.received.clear();
        self.stream.write_all(&self.request).await.context("cannot send a request")?;
        self.stream.flush().await.context("cannot send a request")
    }

    /// Receives the whole response that begins at `start`.
    async fn next_head(&mut self, start: usize) -> Result<Head> {
        let may_have_body = !self.request.starts_with(b"HEAD ");
        let head = loop {
            if self.received.len() > start
                && let Some(head) = Head::parse(&self.received[start..], may_have_body)?
            {
                break head;
            }
            self.receive().await?;
        };
        while self.received.len() - start < head.body.end {
            self.receive().await?;
        }
        self.closing = head.closing;
        Ok(head)
    }

    async fn receive(&mut self) -> Result<()> {
        ensure!(
            self.received.len() < MAX_RESPONSE_BYTES,
            "a response exceeds {MAX_RESPONSE_BYTES} bytes"
        );
        self.received.reserve(READ_BYTES);
        let read = self.stream.read_buf(&mut self.received).await;
        ensure!(read.context("cannot read a response")? > 0, "the server closed the connection");
        Ok(())
    }
}

async fn open_stream(endpoint: &Endpoint) -> Result<Box<dyn Stream>> {
    let stream = connect(&endpoint.authority).await?;
    Ok(match endpoint.uses_tls {
        // The handshake's state is large, and would otherwise be part of every request's future.
        true => Box::new(Box::pin(tls::handshake(stream, Alpn::Http1)).await?),
        false => Box::new(stream),
    })
}

pub async fn connect(authority: &str) -> Result<TcpStream> {
    let stream = TcpStream::connect(authority).await;
    let stream = stream.with_context(|| format!("cannot connect to {authority}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// A parsed `Head` holds offsets, not slices, since the buffer may move while the body arrives.
struct Head {
    status: u16,
    location: Option<Range<usize>>,
    retry_after: bool,
    body: Range<usize>,
    closing: bool,
}

impl Head {
    fn into_response(self, bytes: &[u8]) -> Response<'_> {
        let Self { status, location, retry_after, body, .. } = self;
        let location = location.map(|range| &bytes[range]);
        Response { status, location, retry_after, body: &bytes[body] }
    }

    /// Returns `None` until the whole head has arrived.
    fn parse(bytes: &[u8], may_have_body: bool) -> Result<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        let parsed = response.parse(bytes).context("a response is not HTTP/1.1")?;
        let (httparse::Status::Complete(end), Some(status)) = (parsed, response.code) else {
            return Ok(None);
        };
        let (mut location, mut retry_after, mut closing) = (None, false, false);
        let mut length = (status == 204 || !may_have_body).then_some(0);
        for &mut httparse::Header { name, value } in response.headers {
            if name.eq_ignore_ascii_case("location") {
                let start = value.as_ptr().addr() - bytes.as_ptr().addr();
                location = Some(start..start + value.len());
            } else if name.eq_ignore_ascii_case("content-length") && may_have_body {
                length = str::from_utf8(value).ok().and_then(|digits| digits.parse().ok());
            } else if name.eq_ignore_ascii_case("connection") {
                closing = value.eq_ignore_ascii_case(b"close");
            } else if name.eq_ignore_ascii_case("retry-after") {
                retry_after = !value.is_empty() && value.iter().all(u8::is_ascii_digit);
            }
        }
        let length = length.with_context(|| format!("a {status} has no valid Content-Length"))?;
        let body = end..end.saturating_add(length);
        Ok(Some(Self { status, location, retry_after, body, closing }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::mock;

    #[test]
    fn a_head_is_parsed_only_once_it_is_whole() {
        let bytes = b"HTTP/1.1 302 Found\r\nLOCATION: /to\r\nContent-Length: 5\r\n\r\n";
        for cut in 0..bytes.len() {
            assert!(Head::parse(&bytes[..cut], true).unwrap().is_none());
        }
        let head = Head::parse(bytes, true).unwrap().unwrap();
        assert_eq!(&bytes[head.location.unwrap()], b"/to");
        assert_eq!((head.status, head.body), (302, bytes.len()..bytes.len() + 5));
    }

    #[tokio::test]
    async fn each_pipelined_response_is_checked_against_its_own_request() {
        let server = mock::serve(|path| mock::redirect(302, &path.replace("bad", "worse")));
        let mut connection = Connection::open(&server).await.unwrap();
        let check =
            |code: &&str, response: Response<'_>| response.expect_redirect(&format!("/{code}"));
        connection.pipeline(&["a", "b", "c"], |it| it, |_, _| (), check).await.unwrap();
        let wrong = connection.pipeline(&["a", "bad"], |it| it, |_, _| (), check).await;
        assert_eq!(wrong.unwrap_err().to_string(), "expected 302 to /bad, got 302 to /worse");
    }

    #[tokio::test]
    async fn long_responses_are_read_whole_and_a_close_is_followed_by_a_new_connection() {
        let length = 10 * READ_BYTES;
        let server =
            mock::serve(move |_| mock::response(200, "Connection: close\r\n", &"x".repeat(length)));
        let mut connection = Connection::open(&server).await.unwrap();
        for _ in 0..2 {
            assert_eq!(connection.visit("a").await.unwrap().body.len(), length);
        }
    }
}

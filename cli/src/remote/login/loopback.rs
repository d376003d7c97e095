//! The loopback port to which the browser brings a sign-in's code.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use crate::output;

/// A listener for one sign-in.
pub struct Loopback(TcpListener);

impl Loopback {
    pub async fn bind() -> Result<Loopback> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        Ok(Loopback(listener.context("cannot listen on loopback; use --no-browser")?))
    }

    pub fn port(&self) -> Result<u16> {
        Ok(self.0.local_addr()?.port())
    }

    /// Returns the token for the first code that `redeem` accepts. Any page or local program can
    /// call this port, so a wrong code does not end the wait.
    pub async fn receive(self, redeem: impl AsyncFn(String) -> Result<String>) -> Result<String> {
        // Browsers open connections that they may never use.
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.0.accept() => connections.push(serve(accepted?.0, &redeem)),
                Some(token) = connections.next() => {
                    if let Some(token) = token {
                        return Ok(token);
                    }
                }
            }
        }
    }
}

async fn serve(
    stream: TcpStream,
    redeem: &impl AsyncFn(String) -> Result<String>,
) -> Option<String> {
    let token = RefCell::new(None);
    let answer = async |request: Request<_>| {
        let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes());
        let Some((_, code)) = query.find(|(name, _)| name == "code") else {
            return (StatusCode::NOT_FOUND, "This address needs a code.");
        };
        match redeem(code.into_owned()).await {
            Ok(redeemed) => {
                token.replace(Some(redeemed));
                (StatusCode::OK, "You are signed in to Terse. You can close this page.")
            }
            Err(error) => {
                output::print_error(&error);
                (StatusCode::BAD_REQUEST, "The sign-in failed. Your terminal says why.")
            }
        }
    };
    let service = service_fn(|request| async {
        let (status, text) = answer(request).await;
        let response =
            Response::builder().status(status).header(header::CONTENT_TYPE, "text/plain");
        Ok::<_, Infallible>(response.body(text.to_owned()).expect("its parts are valid"))
    });
    // A browser that hangs up early has still brought its code.
    _ = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service)
        .await;
    token.take()
}

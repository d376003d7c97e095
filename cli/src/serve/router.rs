//! `terse router`.

mod clicks;
mod guards;
mod single_sign_on;

use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use hyper::header::HeaderName;
use rustix::process::{Resource, getrlimit};
use terse_api::parse_duration;
use terse_model::BaseUrl;
use terse_router::{ApiPort, Config, Countries, GeoIp, Network, Pages, Router, Scanner, Tls};
use terse_wire::Secret;

use self::clicks::ClickArgs;
use self::guards::GuardArgs;
use self::single_sign_on::SignOnArgs;
use super::listener::listen;
use super::monitor::Probe;
use super::process::ProcessArgs;
use crate::error::{UsageError, usage};
use crate::settings::{Address, SecretArg, size};

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen for visitors and API calls
    #[arg(long, value_name = "ADDR")]
    listen: Address,

    /// Nodes of the cluster; one that answers is enough
    #[arg(long, value_name = "A,B,C", required = true, value_delimiter = ',', value_parser = Address::peer)]
    join: Vec<Address>,

    /// Serve the API on this address, and not on --listen
    #[arg(long, value_name = "ADDR")]
    api_listen: Option<Address>,

    /// Serve TLS with this certificate chain (PEM); it is reloaded when it changes
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The private key of --tls-cert (PEM)
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Serve plain HTTP on --api-listen, even with --tls-cert
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(default_value = "false", hide_possible_values = true)]
    api_plain_http: bool,

    /// How long to keep serving after a stop signal, while /-/ready answers 503
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    stop_delay: Duration,

    #[command(flatten)]
    serving: ServingArgs,
    #[command(flatten)]
    secret: SecretArg,
    #[command(flatten)]
    process: ProcessArgs,
}

/// The settings that `terse router` and `terse dev` share.
#[derive(clap::Args)]
pub struct ServingArgs {
    /// What short URLs start with, such as https://sho.rt [default: the request's Host]
    #[arg(long, value_name = "URL")]
    #[allow(rustdoc::bare_urls, reason = "this comment is the flag's help")]
    pub base_url: Option<BaseUrl>,

    /// Memory for cached links; 0 or `off` for none
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = size::parse_or_off)]
    cache_size: u64,

    /// Memory for the filters that answer unknown codes without asking a node
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = size::parse_or_off)]
    filter_size: u64,

    /// How long to keep serving cached redirects, marked Terse-Stale, while no leader is reachable
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration)]
    stale_for: Duration,

    /// Accept destinations on private, loopback and .local hosts
    // It takes an optional value so that a flag can overrule a variable or a line that says true.
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(default_value = "false", hide_possible_values = true)]
    allow_private: bool,

    /// The most connections to hold open
    #[arg(long, value_name = "N", default_value = "20000")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,

    /// The most IDs to reserve at once; a crash wastes those left [default: a minute's worth]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_id_block: Option<u64>,

    /// Send each new destination to this URL, whose answer can block the link
    #[arg(long, value_name = "URL", hide_env_values = true)]
    scanner_url: Option<Scanner>,

    /// Private addresses that webhooks may reach: addresses, or blocks as 10.0.0.0/8
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',')]
    webhook_allow: Vec<Network>,

    /// A folder of pages to show in place of Terse's own
    #[arg(long, value_name = "DIR")]
    pages: Option<PathBuf>,

    /// The header in which the trusted proxies name the visitor's country, such as CF-IPCountry
    #[arg(long, value_name = "NAME")]
    country_header: Option<HeaderName>,

    /// An .mmdb file that gives the country of an address
    #[arg(long, value_name = "FILE")]
    geoip: Option<PathBuf>,

    #[command(flatten)]
    guards: GuardArgs,
    #[command(flatten)]
    sign_on: SignOnArgs,
    #[command(flatten)]
    clicks: ClickArgs,
}

impl Args {
    /// Loads the TLS files. clap cannot require both if one is a flag and the other in `--config`.
    fn tls(&self) -> Result<Option<Tls>, UsageError> {
        match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(certificate), Some(key)) => Tls::load(certificate, key)
                .map(Some)
                .map_err(|error| usage!("cannot use TLS: {error}")),
            (Some(_), None) => Err(usage!("--tls-cert needs --tls-key")),
            (None, Some(_)) => Err(usage!("--tls-key needs --tls-cert")),
            (None, None) => Ok(None),
        }
    }

    fn api_port(&self) -> Result<Option<ApiPort>> {
        let Some(address) = &self.api_listen else { return Ok(None) };
        if self.serving.base_url.is_none() {
            tracing::warn!("set --base-url: calls to --api-listen do not show the public name");
        }
        Ok(Some(ApiPort { listener: listen("API", address)?, plain: self.api_plain_http }))
    }
}

impl ServingArgs {
    /// Returns the configuration of a router with one port, which serves plain HTTP.
    pub fn config(
        &self,
        listener: TcpListener,
        join: Vec<String>,
        secret: Secret,
        threads: NonZeroUsize,
    ) -> Result<Config> {
        let open_files = getrlimit(Resource::Nofile).current;
        if let Some(limit) = open_files.filter(|&limit| limit < self.max_connections.into()) {
            tracing::warn!("the limit on open files, {limit}, is too low for --max-connections");
        }
        let guards = self.guards.guards();
        if self.country_header.is_some() && guards.proxies.trusted.is_empty() {
            return Err(usage!("--country-header needs --trusted-proxies").into());
        }
        let pages = self.pages.as_deref().map(Pages::load).transpose();
        let pages = pages.map_err(|error| usage!("--pages: {error}"))?;
        let database = self.geoip.as_deref().map(GeoIp::load).transpose();
        let database = database.map_err(|error| usage!("--geoip: {error}"))?;
        Ok(Config {
            listener,
            api: None,
            tls: None,
            join,
            secret,
            base_url: self.base_url.clone(),
            guards,
            single_sign_on: self.sign_on.single_sign_on()?,
            pages: pages.unwrap_or_default(),
            countries: Countries { header: self.country_header.clone(), database },
            threads,
            cache_size: self.cache_size,
            filter_size: self.filter_size,
            stale_for: self.stale_for,
            allow_private: self.allow_private,
            scanner: self.scanner_url.clone(),
            webhook_allow: self.webhook_allow.clone(),
            clicks: self.clicks.counting()?,
            warm_links: self.clicks.warm_links as usize,
            max_id_block: self.max_id_block.unwrap_or(u64::MAX),
            max_connections: self.max_connections as usize,
        })
    }
}

pub fn start(config: Config) -> Result<Router> {
    Router::start(config).context("cannot start the router")
}

pub async fn run(args: Args) -> Result<()> {
    let secret = args.secret.get()?;
    if args.api_plain_http && args.api_listen.is_none() {
        return Err(usage!("--api-plain-http needs --api-listen").into());
    }
    let tls = args.tls()?;
    let (stop, monitor) = args.process.set_up()?;
    let listener = listen("router", &args.listen)?;
    let (join, threads) = (Address::strings(&args.join), args.process.threads());
    let config = args.serving.config(listener, join, secret, threads)?;
    let router = start(Config { api: args.api_port()?, tls, ..config })?;

    monitor.watch(vec![Probe::Router(router.probe())]);
    stop.received().await;
    router.announce_stop();
    if !args.stop_delay.is_zero() {
        tracing::info!("no longer ready, but serving for {:?} more", args.stop_delay);
        tokio::time::sleep(args.stop_delay).await;
    }
    monitor.stopping();
    router.stop().await;
    Ok(())
}

//! `terse dev`: the same nodes and router as in a cluster, in one process.
//!
//! Every start does the same: it starts the nodes on new ports, runs `init`, which is
//! idempotent, and starts the router. So an interrupted start needs no special recovery.

mod banner;
mod cluster;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use terse_model::BaseUrl;

use self::cluster::DevCluster;
use super::listener::listen;
use super::monitor::Probe;
use super::process::ProcessArgs;
use crate::admin_key::AdminKeyArg;
use crate::dev_dir::{DevDir, LastRun, MAX_NODES};
use crate::error::usage;
use crate::output::{self, Output};
use crate::private_files::data_home;
use crate::serve::node::StorageArgs;
use crate::serve::router::{self, ServingArgs};
use crate::settings::Address;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that holds the data [default: terse/dev in your data folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Where to listen for visitors and API calls
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: Address,

    /// How many nodes to run; it cannot change after a folder's first start [default: 1]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_NODES)))]
    nodes: Option<u8>,

    #[command(flatten)]
    serving: ServingArgs,
    #[command(flatten)]
    storage: StorageArgs,
    #[command(flatten)]
    admin_key: AdminKeyArg,
    #[command(flatten)]
    process: ProcessArgs,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let given_key = args.admin_key.get()?;
    let data =
        args.data.clone().or_else(|| Some(data_home()?.join("dev"))).ok_or_else(|| {
            usage!("--data is needed, since neither HOME nor XDG_DATA_HOME is set")
        })?;
    let folder = DevDir::open(&data, args.nodes)?;
    let (stop, monitor) = args.process.set_up()?;
    let listener = listen("router", &args.listen)?;
    let url = local_url(listener.local_addr()?, args.serving.base_url.as_ref());

    let (mut cluster, threads) = (DevCluster::new(&folder), args.process.threads());
    let outcome = async {
        // A signal does not cancel this, since a node that is starting must be stopped properly.
        cluster.start_nodes(&folder, &args.storage, threads).await?;
        let key = tokio::select! {
            key = cluster.init(&folder, given_key) => key?,
            () = stop.received() => return Ok(()),
        };
        let (join, secret) = (cluster.addresses.clone(), cluster.secret.clone());
        let router = router::start(args.serving.config(listener, join, secret, threads)?)?;
        monitor.watch(cluster.probes().chain([Probe::Router(router.probe())]).collect());

        let announce = async {
            router.ready().await;
            if let Err(error) = LastRun::record(&url, &folder) {
                output::warn(format_args!(
                    "other commands will need TERSE_URL and TERSE_KEY: {error:#}"
                ));
            }
            banner::print(&url, &folder, key.as_ref(), output)?;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            failure = announce => failure,
            () = stop.received() => Ok(()),
            () = cluster.failed() => Ok(()),
        };
        monitor.stopping();
        // The router stops first, since its requests in flight need the nodes.
        router.stop().await;
        outcome
    }
    .await;

    // A node's own failure explains whatever else went wrong, so it comes first.
    cluster.stop().await.and(outcome)
}

/// Returns the URL at which this machine reaches the router, whatever its public name is.
fn local_url(mut bound: SocketAddr, base_url: Option<&BaseUrl>) -> String {
    if bound.ip().is_unspecified() {
        bound.set_ip(match bound {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    format!("http://{bound}{}", base_url.map_or("", BaseUrl::path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_local_url_has_the_base_path_and_a_host_to_connect_to() {
        let base = "https://example.com/s".parse().unwrap();
        assert_eq!(local_url("0.0.0.0:80".parse().unwrap(), Some(&base)), "http://127.0.0.1:80/s");
        assert_eq!(local_url("[::]:81".parse().unwrap(), None), "http://[::1]:81");
    }
}

//! The command line of `terse-bench clicks`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Subcommand, ValueEnum, value_parser};
use serde::Serialize;

use super::{LocalArgs, one_node, positive_duration};

#[derive(Subcommand)]
pub enum Clicks {
    /// Count visits through a split, a leader's death, and a router's stop and death
    Exact(ExactArgs),
    /// Compare cached redirects with and without counting
    Cost(CostArgs),
    /// Time the statistics of links with a year of clicks
    History(HistoryArgs),
    /// Measure the disk that a link's first click takes
    Size(SizeArgs),
}

#[derive(clap::Args)]
#[command(mut_arg("nodes", |nodes| nodes.value_parser(enough_to_lose_one)))]
pub struct ExactArgs {
    /// Visits, in whose midst a range splits and a leader is killed
    #[arg(long, default_value = "1000000")]
    pub visits: NonZeroUsize,
    /// Links that they go to, by Zipf's law
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(100..=100_000))]
    pub links: u32,
    /// Different people who then visit one more link, each through both routers
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub visitors: u32,
    /// The nodes' --rollup-every. Short, so that the faults meet folds too
    #[arg(long, default_value = "10s", value_parser = positive_duration)]
    pub rollup_every: Duration,
    #[command(flatten)]
    pub local: LocalArgs,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Popularity {
    /// All visits go to one link
    Viral,
    /// They go to --links links, by Zipf's law
    Zipf,
}

#[derive(clap::Args)]
pub struct CostArgs {
    /// Run only this workload [default: both]
    #[arg(long)]
    pub only: Option<Popularity>,
    /// Links of the Zipf workload
    #[arg(long, default_value = "1000000")]
    pub links: NonZeroUsize,
    /// The nodes' --rollup-every, whose own default is 10m. A run with counting warms up for one
    /// such period and measures the next. The shorter it is, the more the nodes write for a click
    #[arg(long, default_value = "15s", value_parser = positive_duration)]
    pub rollup_every: Duration,
    /// Runs of each side
    #[arg(long, default_value = "2")]
    pub runs: NonZeroUsize,
    #[command(flatten)]
    pub local: LocalArgs,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// Days of clicks, up to yesterday
    #[arg(long, default_value_t = 365, value_parser = value_parser!(u16).range(1..=729))]
    pub days: u16,
    /// A link for each of these numbers of people a day. At about 6000 a day's record is slowest to
    /// read, and from 7000 on it hardly grows
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "1,6000,10000")]
    pub daily: Vec<NonZeroU32>,
    /// Restarts of the nodes, each followed by one cold call for each link
    #[arg(long, default_value = "3")]
    pub runs: NonZeroUsize,
    #[command(flatten)]
    pub local: LocalArgs,
}

#[derive(clap::Args)]
#[command(mut_arg("nodes", |nodes| nodes.hide(true).default_value("1").value_parser(one_node)))]
pub struct SizeArgs {
    /// Links, each of which is clicked once
    #[arg(long, default_value = "500000")]
    pub links: NonZeroUsize,
    #[command(flatten)]
    pub local: LocalArgs,
}

fn enough_to_lose_one(text: &str) -> Result<NonZeroUsize> {
    let nodes: NonZeroUsize = text.parse()?;
    ensure!(nodes.get() >= 3, "one is killed, so there must be at least 3");
    Ok(nodes)
}

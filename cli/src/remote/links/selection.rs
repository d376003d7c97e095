//! The flags that choose the links of a command that changes many.

use clap::ArgGroup;

use super::name::LinkName;

/// Some links by name, or all of a tag or an owner.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["links", "tag", "owner"]).required(true).multiple(true))]
pub struct Selection {
    /// Codes, or short URLs on any of the cluster's domains
    #[arg(value_name = "LINK", conflicts_with_all = ["tag", "owner"])]
    pub links: Vec<LinkName>,

    /// All links with this tag. For an admin that is everybody's, unless --owner is given too
    #[arg(long)]
    pub tag: Option<String>,

    /// All links of this owner
    #[arg(long)]
    pub owner: Option<String>,

    /// The short domain of bare codes; with --tag or --owner, only the links on it
    #[arg(long, value_name = "HOST")]
    pub domain: Option<String>,
}

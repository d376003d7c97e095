//! Owners and people: single sign-on, quotas, reserved domains, transfers, and the audit record.

pub mod browser;
mod commands;
mod owners;
pub mod provider;
mod sign_on;
mod transfers;

use serde_json::{Value, json};
use terse_testkit::Spec;

use self::provider::Provider;
use crate::api::caller::{Caller, PAGE, small};
use crate::cluster::TestCluster;

/// Starts two routers whose people sign in at `provider`. The group `admins` has their admins.
pub async fn cluster_with(provider: &Provider, flags: &[&str]) -> TestCluster {
    let flags = [&provider.flags(), flags].concat();
    TestCluster::start(Spec::with_router_flags(small(), &flags)).await
}

/// Returns a request for a link with this alias.
fn named(alias: &str) -> Value {
    json!({"url": PAGE, "alias": alias})
}

async fn links_of(admin: &Caller, owner: &str) -> Value {
    admin.get(&format!("/owners/{owner}")).await.expect(200)["links"].clone()
}

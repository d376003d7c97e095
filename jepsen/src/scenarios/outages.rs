//! Nodes that are dead or out of reach.

use std::time::Duration;

use anyhow::Result;

use super::{
    Stage,
    findings::{CHANGES_BACK, CREATES_BACK},
    probe::{Answer, Call, Sample},
};
use crate::{bed::Party, fault::Fault};

const LEASE: Duration = Duration::from_secs(2);

/// A caller's own timeout should never come first.
const QUICK: Duration = Duration::from_secs(1);

/// The victim leads the meta group and a third of the ranges.
pub async fn one_node_dead(stage: &mut Stage) -> Result<()> {
    let victim = Party::Node(stage.run.bed.layout().await?.leaders[0]);
    stage.run.inflict("kill", Fault::Kill(vec![victim])).await?;
    stage.expect_service(CREATES_BACK, CHANGES_BACK).await;
    Ok(())
}

pub async fn one_node_cut_off(stage: &mut Stage) -> Result<()> {
    let layout = stage.run.bed.layout().await?;
    let victim = Party::Node(layout.leaders[0]);
    let everyone = layout.nodes().into_iter().chain(layout.routers());
    let rest: Vec<_> = everyone.filter(|&party| party != victim).collect();
    stage.run.inflict("cut off", Fault::partition(&[victim], &rest)).await?;
    stage.expect_service(CREATES_BACK, CHANGES_BACK).await;
    Ok(())
}

pub async fn all_nodes_down(stage: &mut Stage) -> Result<()> {
    let nodes = stage.run.bed.layout().await?.nodes();
    stage.run.inflict("kill", Fault::Kill(nodes)).await?;
    let early = stage.probe.measure(&[Call::VisitCached], LEASE).await;
    stage.expect_all(&early, "visits to cached links redirected as leases ran out", Sample::served);

    let others = [Call::VisitUncached, Call::VisitUnknown, Call::Get, Call::Generate];
    let others = [&others, Call::CHANGES].concat();
    let (cached, others) = tokio::join!(
        stage.probe.measure(&[Call::VisitCached], LEASE),
        stage.probe.measure(&others, LEASE),
    );
    stage.expect_all(&cached, "later ones redirected, marked stale", |sample| {
        sample.answer == Answer::Served { stale: true }
    });
    stage.expect_all(&others, &format!("other calls got 503 within {QUICK:?}"), |sample| {
        matches!(sample.answer, Answer::Unavailable(_)) && sample.latency <= QUICK
    });
    Ok(())
}

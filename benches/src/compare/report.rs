//! Medians, ratios and verdicts.

use std::fmt;

use anyhow::{Context, Result};
use serde::Serialize;

use super::row::{Row, Side};
use crate::machine::Machine;
use crate::measurement::Measurement;
use crate::spread::Spread;
use crate::table::Table;
use crate::urls::Population;

#[derive(Serialize)]
pub struct Report {
    pub machine: Machine,
    pub versions: Vec<String>,
    #[serde(flatten)]
    pub population: Population,
    pub runs: usize,
    pub seconds: f64,
    pub rows: Vec<RowReport>,
}

#[derive(Serialize)]
pub struct RowReport {
    row: Row,
    connections: usize,
    pinned: bool,
    ours: SideReport,
    baseline: SideReport,
    /// Our rate over the baseline's.
    rate_ratio: f64,
    /// The baseline's CPU time a request over ours, so that more is better here too.
    cpu_ratio: f64,
    /// The generator held back one of the sides, so their rates do not compare the servers.
    judged_by_cpu: bool,
    /// In the worst run, for a row that limits it.
    share_that_reached_a_node: Option<f64>,
    goal: f64,
    met: bool,
}

#[derive(Serialize)]
struct SideReport {
    name: String,
    rate: Spread,
    cpu_us_a_request: Spread,
    p99_us: Spread,
    server_cores: Spread,
    generator_cores: Spread,
    /// In at least half of the runs.
    generator_was_the_limit: bool,
    runs: Vec<Measurement>,
}

impl RowReport {
    pub fn new(
        row: Row,
        connections: usize,
        [our_runs, their_runs]: [Vec<Measurement>; 2],
    ) -> Result<Self> {
        let [us, them] = row.sides();
        let (ours, baseline) = (SideReport::new(us, our_runs)?, SideReport::new(them, their_runs)?);
        let rate_ratio = ours.rate.median / baseline.rate.median;
        let cpu_ratio = baseline.cpu_us_a_request.median / ours.cpu_us_a_request.median;
        let judged_by_cpu = ours.generator_was_the_limit || baseline.generator_was_the_limit;
        let mut met = if judged_by_cpu { cpu_ratio } else { rate_ratio } >= row.goal();

        let mut share_that_reached_a_node = None;
        if let Some(limit) = row.node_share_limit() {
            let shares = Spread::of(&ours.runs, |run| Some(run.visit_sources?.reached_a_node()));
            let worst = shares.context("the router's terse_visits_total counted no visit")?.max;
            share_that_reached_a_node = Some(worst);
            met &= worst < limit;
        }
        Ok(Self {
            row,
            connections,
            pinned: row.is_pinned(),
            ours,
            baseline,
            rate_ratio,
            cpu_ratio,
            judged_by_cpu,
            share_that_reached_a_node,
            goal: row.goal(),
            met,
        })
    }
}

impl SideReport {
    fn new(side: Side, runs: Vec<Measurement>) -> Result<Self> {
        let spread = |figure: fn(&Measurement) -> Option<f64>| {
            Spread::of(&runs, figure).with_context(|| format!("cannot read the CPU time of {side}"))
        };
        let limited =
            runs.iter().flat_map(|run| &run.cpu).filter(|cpu| cpu.generator_was_the_limit);
        Ok(Self {
            name: side.to_string(),
            rate: spread(|run| Some(run.rate))?,
            cpu_us_a_request: spread(|run| Some(run.cpu.as_ref()?.servers?.us_a_request))?,
            p99_us: spread(|run| Some(run.latency_us.p99))?,
            server_cores: spread(|run| Some(run.cpu.as_ref()?.servers?.cores))?,
            generator_cores: spread(|run| Some(run.cpu.as_ref()?.generator.cores))?,
            generator_was_the_limit: 2 * limited.count() >= runs.len(),
            runs,
        })
    }

    fn cells(&self, row: Row) -> [String; 7] {
        let limit = if self.generator_was_the_limit { " (the limit)" } else { "" };
        [
            row.to_string(),
            self.name.clone(),
            format!("{:.0}", self.rate),
            format!("{:.1}", self.cpu_us_a_request),
            format!("{:.2}", self.p99_us.median / 1e3),
            format!("{:.2}", self.server_cores.median),
            format!("{:.2}{limit}", self.generator_cores.median),
        ]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Machine   {}", self.machine)?;
        writeln!(f, "Versions  {}", self.versions.join("; "))?;
        writeln!(f, "Links     {}", self.population)?;
        writeln!(
            f,
            "Figures   median (least to most) of {} runs of {} s",
            self.runs, self.seconds
        )?;

        let heading = [
            "Row",
            "Server",
            "Requests a second",
            "CPU µs a request",
            "p99 ms",
            "Cores",
            "Generator's",
        ];
        let mut sides = Table(vec![heading.map(String::from)]);
        let heading = ["Row", "Setting", "By rate", "By CPU", "Goal", "Verdict"];
        let mut verdicts = Table(vec![heading.map(String::from)]);
        for report in &self.rows {
            sides.0.extend([&report.ours, &report.baseline].map(|side| side.cells(report.row)));
            let mut verdict = if report.met { "met" } else { "missed" }.to_owned();
            if report.judged_by_cpu {
                verdict += ", by CPU time since the generator was the limit";
            }
            if let Some((share, limit)) =
                report.share_that_reached_a_node.zip(report.row.node_share_limit())
            {
                verdict += &format!(
                    "; {:.4}% reached a node (goal: under {}%)",
                    share * 100.0,
                    limit * 100.0
                );
            }
            let pinned = if report.pinned { "pinned" } else { "unpinned" };
            verdicts.0.push([
                report.row.to_string(),
                format!("{} connections, {pinned}", report.connections),
                format!("{:.2}x", report.rate_ratio),
                format!("{:.2}x", report.cpu_ratio),
                format!("{:.2}x", report.goal),
                verdict,
            ]);
        }
        write!(f, "\n{sides}\n{verdicts}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measurement::{Cpu, CpuUse, Latency, VisitSources};

    fn run(
        rate: f64,
        us_a_request: f64,
        generator_was_the_limit: bool,
        replica: f64,
    ) -> Vec<Measurement> {
        let used = CpuUse { us_a_request, cores: rate * us_a_request / 1e6 };
        let each_server = Default::default();
        vec![Measurement {
            requests: rate as u64,
            rate,
            unsent: 0,
            latency_us: Latency { p50: 1.0, p90: 1.0, p99: 1.0, p999: 1.0, max: 1.0 },
            cpu: Some(Cpu {
                servers: Some(used),
                each_server,
                generator: used,
                generator_was_the_limit,
            }),
            visit_sources: Some(VisitSources {
                cache: 0.0,
                filter: 1.0 - replica,
                replica,
                stale: 0.0,
            }),
        }]
    }

    fn met(row: Row, ours: Vec<Measurement>, baseline: Vec<Measurement>) -> bool {
        RowReport::new(row, 1, [ours, baseline]).unwrap().met
    }

    #[test]
    fn equal_rates_prove_nothing_when_the_generator_held_one_side_back() {
        let ours = || run(100_000.0, 10.0, false, 0.0);
        assert!(met(Row::Cached, ours(), run(100_000.0, 5.0, false, 0.0)));
        assert!(!met(Row::Cached, ours(), run(100_000.0, 5.0, true, 0.0)));
        assert!(met(Row::Cached, ours(), run(100_000.0, 9.0, true, 0.0)));
    }

    #[test]
    fn unknown_codes_must_be_fast_and_stay_off_the_nodes() {
        let cached = || run(100_000.0, 10.0, false, 0.0);
        assert!(met(Row::Unknown, run(70_000.0, 14.0, false, 0.001), cached()));
        assert!(!met(Row::Unknown, run(70_000.0, 14.0, false, 0.02), cached()));
        assert!(!met(Row::Unknown, run(50_000.0, 20.0, false, 0.001), cached()));
    }

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_two() {
        let of = |values: &[f64]| Spread::of(values, |&value| Some(value)).unwrap();
        assert_eq!(of(&[9.0, 1.0, 2.0]), Spread { median: 2.0, min: 1.0, max: 9.0 });
        assert_eq!(of(&[9.0, 1.0, 2.0, 4.0]).median, 3.0);
    }
}

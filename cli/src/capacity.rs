//! `terse capacity`.

mod model;

use std::iter::once;

use anyhow::Result;
use clap::value_parser;
use serde_json::json;

use self::model::{Needs, Workload};
use crate::output::{Output, table};
use crate::settings::size;

#[derive(clap::Args)]
pub struct Args {
    /// Links made each day, such as 50000, 50k or 2.5M
    #[arg(long, value_name = "N", default_value = "100M", value_parser = parse_amount)]
    creates_a_day: f64,

    /// For how long
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_amount)]
    years: f64,

    /// The mean length of a destination
    #[arg(long, value_name = "BYTES", default_value_t = 100, value_parser = value_parser!(u16).range(10..=8192))]
    url_size: u16,

    /// At the busiest time
    #[arg(long, value_name = "N", default_value = "100k", value_parser = parse_amount)]
    visits_a_second: f64,

    /// Copies of each range
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    replicas: u8,

    /// Of each node
    #[arg(long, value_name = "SIZE", default_value = "4TB", value_parser = size::parse_positive)]
    disk: u64,

    /// Of each node and each router
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    cores: u16,
}

fn parse_amount(text: &str) -> Result<f64, &'static str> {
    let units = [(['k', 'K'], 1e3), (['m', 'M'], 1e6), (['b', 'B'], 1e9)];
    let scaled = units.iter().find_map(|(unit, scale)| Some((text.strip_suffix(*unit)?, *scale)));
    let (number, scale) = scaled.unwrap_or((text, 1.0));
    let amount = number.replace('_', "").parse::<f64>().map(|number| number * scale);
    amount
        .ok()
        .filter(|it| (0.0..=1e15).contains(it))
        .ok_or("write a number such as 50000, 50k or 2.5M")
}

fn show_amount(amount: f64) -> String {
    let units = [(1e12, " trillion"), (1e9, " billion"), (1e6, " million")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| amount >= *scale).unwrap_or((1.0, ""));
    format!("{}{unit}", (amount / scale * 10.0).round() / 10.0)
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let Args { creates_a_day, years, url_size, visits_a_second, replicas, disk, cores } = args;
    let url_size = url_size.into();
    let needs = Workload { creates_a_day, years, url_size, visits_a_second, replicas, disk, cores }
        .needs()?;
    let Needs { links, code_length, bytes_a_link, bytes, nodes, nodes_limited_by, routers } = needs;
    let rows = [
        ("Links", show_amount(links as f64)),
        ("Code length", format!("{code_length} or more")),
        (
            "Disk",
            format!("{} in all, at {bytes_a_link:.0} B a link and replica", size::show(bytes)),
        ),
        (
            "Nodes",
            format!("{nodes} of {cores} cores and {}, set by {nodes_limited_by}", size::show(disk)),
        ),
        ("Routers", format!("{routers} of {cores} cores, of which one may fail")),
    ];
    let grounds = grounds(links as f64, url_size);
    let paragraph = |(heading, lines): &(&str, Vec<String>)| {
        format!("\n\n{heading}")
            + &String::from_iter(lines.iter().map(|line| format!("\n  {line}")))
    };
    let text = table(rows.map(|(name, value)| [name.to_owned(), value])).to_string();
    let text: String =
        once(text.trim_end().to_owned()).chain(grounds.iter().map(paragraph)).collect();
    let mut json = json!(needs);
    grounds.into_iter().for_each(|(heading, lines)| json[heading.to_lowercase()] = json!(lines));
    output.result(&json, text)
}

/// What the answer rests on.
fn grounds(links: f64, url_size: f64) -> [(&'static str, Vec<String>); 3] {
    use model::*;
    let [(short, small), (long, large)] = MEASURED_SIZES;
    let measured = vec![
        format!("{small} B a link for URLs of {short} B, and {large} B for URLs of {long} B"),
        format!("{CLICK_BYTES} B for a link's one click"),
    ];
    let mut extrapolated = vec![
        "CPU time, from benchmarks and their profiles on two shared cores and loopback:".to_owned(),
        format!(
            "  In a router: {ROUTER_VISIT} µs a visit, {ROUTER_MISS} more if uncached, {ROUTER_CREATE} a create"
        ),
        format!("  In a node: {NODE_READ} µs a read, {NODE_CREATE} a create, {NODE_CLICK} a click"),
    ];
    if links > MEASURED_LINKS {
        let most = show_amount(MEASURED_LINKS);
        extrapolated.push(format!("From {most} links to {}", show_amount(links)));
    }
    if url_size != short && url_size != long {
        extrapolated.push(format!("To URLs of {url_size} B, in a straight line"));
    }
    let percent = |share: f64| share * 100.0;
    let assumed = vec![
        format!("Disks {:.0}% full and cores {:.0}% busy", percent(DISK_USE), percent(CORE_USE)),
        format!(
            "{:.0}% of visits miss the cache, and each link keeps one click",
            percent(MISS_SHARE)
        ),
        format!("At most {}% of the length's codes are in use", percent(CODE_USE)),
        "Each replica has a zone, and a zone of several nodes has one to spare".to_owned(),
        "Memory and the disks' speed suffice: neither is sized here".to_owned(),
    ];
    [("Measured", measured), ("Extrapolated", extrapolated), ("Assumed", assumed)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_people_write_them() {
        let amounts = ["50000", "50_000", "50k", "0.05M", "5e4"].map(parse_amount);
        assert_eq!(amounts, [Ok(50_000.0); 5]);
        assert!(
            ["", "-1", "nan", "inf", "1,5M", "many"].iter().all(|it| parse_amount(it).is_err())
        );
    }
}

//! Writes a run's `report.html` and `history.jsonl`, and reads the latter back.

mod chart;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use askama::Template;
use serde::{Deserialize, Serialize};

use self::chart::Chart;
use crate::check::Verdict;
use crate::history::{
    ChangesRead, Digest, Entry, FaultSpan, Grant, History, Listing, Loss, Op, Race, Reading,
    RollbackPhase, TopologyOpSpan, Upgrade,
};

/// A `Page` is the HTML report. It needs no other file and no script.
#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    history: &'a History,
    verdict: &'a Verdict,
    chart: Chart<'a>,
}

/// A `Line` is one event in `history.jsonl`, such as `{"op": {…}}`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Run {
        seed: u64,
        description: String,
    },
    Incident(String),
    Fault(FaultSpan),
    #[serde(rename = "act")]
    TopologyOp(TopologyOpSpan),
    Op(Op),
    ReadBack(Op),
    UndoOp(Op),
    ChangesRead(ChangesRead),
    #[serde(rename = "contest")]
    Race(Race),
    Listing(Listing),
    Entry(Entry),
    Reading(Reading),
    Loss(Loss),
    Grant(Grant),
    Digest(Digest),
    Rollback(RollbackPhase),
    Upgrade(Upgrade),
}

/// Reads the history that [`write`] left in `folder`.
pub fn read(folder: &Path) -> io::Result<History> {
    let mut history = History::default();
    for line in fs::read_to_string(folder.join("history.jsonl"))?.lines() {
        match serde_json::from_str(line)? {
            Line::Run { seed, description } => {
                (history.seed, history.description) = (seed, description)
            }
            Line::Incident(incident) => history.incidents.push(incident),
            Line::Fault(fault) => history.faults.push(fault),
            Line::TopologyOp(op) => history.topology_ops.push(op),
            Line::Op(op) => history.ops.push(op),
            Line::ReadBack(op) => history.read_back.push(op),
            Line::UndoOp(op) => history.undo_ops.push(op),
            Line::ChangesRead(read) => history.changes_read = Some(read),
            Line::Race(race) => history.races.push(race),
            Line::Listing(listing) => history.listings.push(listing),
            Line::Entry(entry) => history.entries.push(entry),
            Line::Reading(reading) => history.readings.push(reading),
            Line::Loss(loss) => history.losses.push(loss),
            Line::Grant(grant) => history.grants.push(grant),
            Line::Digest(digest) => history.digests.push(digest),
            Line::Rollback(phase) => history.rollback = Some(phase),
            Line::Upgrade(upgrade) => history.upgrade = Some(upgrade),
        }
    }
    Ok(history)
}

pub fn write(history: &History, verdict: &Verdict, folder: &Path) -> io::Result<()> {
    write_lines(history, File::create(folder.join("history.jsonl"))?)?;
    let page = Page { history, verdict, chart: Chart::of(history) };
    fs::write(folder.join("report.html"), page.render().map_err(io::Error::other)?)
}

fn write_lines(history: &History, file: File) -> io::Result<()> {
    let History {
        seed,
        description,
        ops,
        read_back,
        undo_ops,
        changes_read,
        races,
        listings,
        entries,
        readings,
        losses,
        faults,
        topology_ops,
        grants,
        digests,
        rollback,
        upgrade,
        incidents,
    } = history.clone();
    let lines = std::iter::once(Line::Run { seed, description })
        .chain(incidents.into_iter().map(Line::Incident))
        .chain(faults.into_iter().map(Line::Fault))
        .chain(topology_ops.into_iter().map(Line::TopologyOp))
        .chain(ops.into_iter().map(Line::Op))
        .chain(read_back.into_iter().map(Line::ReadBack))
        .chain(undo_ops.into_iter().map(Line::UndoOp))
        .chain(changes_read.map(Line::ChangesRead))
        .chain(races.into_iter().map(Line::Race))
        .chain(listings.into_iter().map(Line::Listing))
        .chain(entries.into_iter().map(Line::Entry))
        .chain(readings.into_iter().map(Line::Reading))
        .chain(losses.into_iter().map(Line::Loss))
        .chain(grants.into_iter().map(Line::Grant))
        .chain(digests.into_iter().map(Line::Digest))
        .chain(rollback.map(Line::Rollback))
        .chain(upgrade.map(Line::Upgrade));
    let mut file = BufWriter::new(file);
    for line in lines {
        serde_json::to_writer(&mut file, &line)?;
        file.write_all(b"\n")?;
    }
    file.flush()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::check::check;
    use crate::check::script::{entry, history, race};
    use crate::history::{EntryKind, RaceKind, Subject};

    #[test]
    fn writes_every_event_and_escapes_every_text() {
        let mut history = history("0-1 claim a = a v1; 2-3 visit = <url>");
        history.description = "<run>".into();
        let (start, end) = (Duration::from_secs(1), Duration::from_secs(2));
        history.faults.push(FaultSpan {
            name: "<fault>".into(),
            start,
            end,
            ..FaultSpan::default()
        });
        history.races.push(race(RaceKind::Visits(1), "0-1 create = 201 a; 2-3 visit = 302 u"));
        history.listings.push(Listing { start, end, links: vec![("a".into(), "u".into())] });
        let subject = Subject::Races;
        history.readings.push(Reading { start, end, subject, clicks: 1, is_final: true });
        history.losses.push(Loss { router: 0, time: end, cause: "was killed".into() });
        history.entries.push(entry(EntryKind::Key, "0-1 set on = ok; 2-3 look = on"));
        history.rollback = Some(RollbackPhase::default());
        history.upgrade = Some(Upgrade::default());
        let folder = tempfile::tempdir().unwrap();
        write(&history, &check(&history), folder.path()).unwrap();
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();

        let page = read("report.html");
        for text in ["url", "run", "fault"] {
            assert!(page.contains(&format!("&#60;{text}&#62;")), "{text}");
            assert!(!page.contains(&format!("<{text}>")), "{text}");
        }
        assert_eq!(super::read(folder.path()).unwrap(), history);
        let lines = read("history.jsonl");
        let visit: serde_json::Value = serde_json::from_str(lines.lines().nth(3).unwrap()).unwrap();
        assert_eq!(lines.lines().count(), 11);
        assert_eq!(serde_json::from_value::<Op>(visit["op"].clone()).unwrap(), history.ops[1]);
    }
}

//! Shows a backup's or a restore's progress on standard error.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use terse_backup::{Event, Stage};

use crate::output;

/// The bar's resolution, which is fine enough to update the time left during a run of days.
const STEPS: u64 = 1_000_000;

/// The least time between two lines in a log. Each also needs another whole percent.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// A progress bar on a terminal, and occasional lines in a log.
#[derive(Default)]
pub struct Progress(RefCell<Option<StageProgress>>);

struct StageProgress {
    verb: &'static str,
    /// The bar is hidden unless standard error is a terminal.
    bar: ProgressBar,
    share: f64,
    links: u64,
    last_line: (Instant, u64),
}

impl Progress {
    pub fn show(&self, event: Event) {
        match (event, &mut *self.0.borrow_mut()) {
            (Event::Began(stage), current) => {
                // The previous bar must be cleared from the screen first.
                *current = None;
                *current = Some(StageProgress::new(stage));
            }
            (Event::TakingFull(reason), current) => {
                *current = None;
                output::info(format_args!("Taking a full backup, since {reason}."));
            }
            (Event::Following, current) => {
                *current = None;
                output::info("The backup is up to date, and now follows the cluster's changes.");
            }
            (Event::Warning(text), None) => output::warn(text),
            (Event::Warning(text), Some(current)) => current.bar.suspend(|| output::warn(text)),
            (Event::Advanced { share, links }, Some(current)) => current.advance(share, links),
            (Event::Resumed { done, parts }, Some(current)) => {
                current.say(&format!("Resuming: an earlier run did {done} of {parts} parts."));
                current.bar.reset_eta();
            }
            (_, None) => {}
        }
    }
}

impl StageProgress {
    fn new(stage: Stage) -> StageProgress {
        let verb = match stage {
            Stage::Copying => "Copying",
            Stage::Checking => "Checking",
            Stage::Loading => "Loading",
        };
        let style = ProgressStyle::with_template("{prefix} {bar:30} {percent}%  {msg}, {eta} left");
        let bar = ProgressBar::new(STEPS).with_style(style.expect("the template is constant"));
        let bar =
            bar.with_prefix(verb).with_message("0 links").with_finish(ProgressFinish::AndClear);
        let current =
            StageProgress { verb, bar, share: 0.0, links: 0, last_line: (Instant::now(), 0) };
        current.draw(0, true);
        current
    }

    fn advance(&mut self, share: f64, links: u64) {
        self.share += share;
        self.links += links;
        let step = (self.share * STEPS as f64).round() as u64;
        let (percent, (at, said)) = (step * 100 / STEPS, self.last_line);
        let is_due = percent > said && (percent == 100 || at.elapsed() >= LINE_INTERVAL);
        if is_due {
            self.last_line = (Instant::now(), percent);
        }
        self.draw(step, is_due);
    }

    fn draw(&self, step: u64, is_line_due: bool) {
        if !self.bar.is_hidden() {
            self.bar.set_position(step);
            self.bar.set_message(format!("{} links", self.links));
        } else if is_line_due {
            self.say(&format!("{}: {}%, {} links", self.verb, step * 100 / STEPS, self.links));
        }
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| output::info(line));
    }
}

//! A file's rows, as many at a time as one call may carry.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use terse_client::MAX_BATCH;
use terse_sheets::{Content, Entry, Survey};
use tokio::sync::mpsc;

/// Of rows. However their JSON is escaped, it stays within what a router takes.
const BATCH_BYTES: usize = 1 << 20;

/// Read on a thread of its own, one batch ahead.
pub struct Batches(mpsc::Receiver<Result<Vec<Entry>>>);

impl Batches {
    /// A batch has at most `protected` links with a password. With `all_protected`, each will get one.
    pub fn read(survey: Arc<Survey>, protected: usize, all_protected: bool) -> Batches {
        let (sender, receiver) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            let limits = [MAX_BATCH, protected, BATCH_BYTES];
            let (mut batch, mut used) = (Vec::new(), [0; 3]);
            let outcome = survey.entries(|entry| {
                let links = match &entry.content {
                    Content::Links { links, .. } => &links[..],
                    _ => &[],
                };
                let passwords = links.iter().filter(|it| all_protected || it.password.is_some());
                let count = links.len().max(1);
                let needs = [count, passwords.count(), count * entry.row.bytes()];
                if !batch.is_empty() && (0..3).any(|it| used[it] + needs[it] > limits[it]) {
                    used = [0; 3];
                    if sender.blocking_send(Ok(std::mem::take(&mut batch))).is_err() {
                        return ControlFlow::Break(());
                    }
                }
                (0..3).for_each(|it| used[it] += needs[it]);
                batch.push(entry);
                ControlFlow::Continue(())
            });
            // Nobody listens once the command has failed.
            let _ = sender.blocking_send(outcome.map(|()| batch).map_err(Into::into));
        });
        Batches(receiver)
    }

    pub async fn next(&mut self) -> Option<Result<Vec<Entry>>> {
        self.0.recv().await
    }
}

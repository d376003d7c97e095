//! Sends events to webhooks, signed as Standard Webhooks specifies.
//!
//! Changes are delivered at least once. One router at a time holds the [`lease`] on sending them.
//! For each webhook it runs a task that reads the changelog from a stored cursor, and moves the
//! cursor once the receiver has accepted what it read ([`changes`]). Nothing is queued, so a dead
//! receiver costs no memory, and an erased link cannot wait in a queue. One [`tail`] of the
//! changelog wakes the tasks, so idle webhooks cost no reads.
//!
//! Each router sends its own [`clicks`], from a bounded queue in memory.
//!
//! All of this runs on a thread of its own. Webhooks share no queue or connection limit, so a slow
//! receiver delays only its own events.

mod changes;
mod clicks;
mod lease;
mod receiver;
mod state;
mod tail;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    future::{AbortHandle, Abortable},
    stream::FuturesUnordered,
};
pub(crate) use receiver::show_secret;
pub(crate) use state::StoredState;
use terse_model::{BaseUrl, EventKind, Webhook};
use terse_runtime::task;
use tokio::time::{Instant, interval, sleep};

use self::{receiver::Deliverers, tail::Tail};
use crate::{clicks::ClickQueues, cluster::CurrentCluster, config::Settings, links::Links};

/// How soon a new webhook is noticed, and a deleted one stopped.
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// How long a stopping router tries to deliver its last clicks.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends this router's share of all webhooks' events, until soon after `clicks_ended`.
pub(crate) async fn run(
    cluster: &CurrentCluster,
    settings: &Settings,
    queues: &ClickQueues,
    clicks_ended: impl Future<Output = ()>,
) {
    let deliverers = &Deliverers::new(settings.webhook_policy.clone());
    let base_url = &settings.base_url.clone().unwrap_or_else(|| settings.ports.public_url(""));
    let work = |cluster| async move {
        let links = &Links::for_background(cluster);
        let wants_clicks = |webhook: &Webhook| webhook.wants(EventKind::Clicked);
        let send_clicks = |webhook| clicks::send(links, deliverers, queues, webhook);
        tokio::join!(
            links.client.run(),
            task::run("webhook_changes", dispatch(links, deliverers, base_url)),
            task::run("webhook_clicks", for_each_webhook(links, wants_clicks, send_clicks)),
        );
    };
    let emptied = async {
        clicks_ended.await;
        let end = Instant::now() + STOP_TIMEOUT;
        while !queues.is_empty() && Instant::now() < end {
            sleep(CHECK_EVERY / 10).await;
        }
    };
    tokio::select! {
        () = cluster.for_each(work) => {}
        () = emptied => {}
    }
}

/// Sends changes whenever there is a webhook for them, and this router has the lease.
async fn dispatch(links: &Links, deliverers: &Deliverers, base_url: &BaseUrl) {
    let wants_changes = |webhook: &Webhook| webhook.events != [EventKind::Clicked];
    let until_wanted = |is_wanted| async move {
        while links.cluster().registry.load().webhooks().any(wants_changes) != is_wanted {
            sleep(CHECK_EVERY).await;
        }
    };
    loop {
        task::idle(until_wanted(true)).await;
        let send_all = || async {
            let tail = &Tail::default();
            let send = |webhook| changes::send(links, deliverers, base_url, tail, webhook);
            tokio::join!(tail.follow(links), for_each_webhook(links, wants_changes, send));
        };
        tokio::select! {
            () = lease::while_held(links, send_all) => {}
            () = until_wanted(false) => {}
        }
    }
}

/// Runs `work` for each webhook that is `wanted`, while it exists and its owner is enabled. It
/// never returns.
async fn for_each_webhook<F: Future<Output = ()>>(
    links: &Links,
    wanted: impl Fn(&Webhook) -> bool,
    work: impl Fn(Webhook) -> F,
) {
    let (mut handles, mut running) = (BTreeMap::<_, AbortHandle>::new(), FuturesUnordered::new());
    let (mut checks, mut seen) = (interval(CHECK_EVERY), None);
    loop {
        tokio::select! {
            _ = checks.tick() => {}
            Some(_) = running.next() => continue,
        }
        let registry = links.cluster().registry.load_full();
        if seen.replace(registry.clone()).is_some_and(|seen| Arc::ptr_eq(&seen, &registry)) {
            continue;
        }
        let deleted = handles.extract_if(.., |id, _| !registry.is_receiving(*id));
        deleted.for_each(|(_, handle)| handle.abort());
        for webhook in registry.webhooks().filter(|it| wanted(it) && registry.is_receiving(it.id)) {
            handles.entry(webhook.id).or_insert_with(|| {
                let (handle, registration) = AbortHandle::new_pair();
                running.push(Abortable::new(work(webhook.clone()), registration));
                handle
            });
        }
    }
}

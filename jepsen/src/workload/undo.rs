//! Undoes changes to a link while other routers edit, delete and claim it.
//!
//! These links are apart from the hot ones, because an undo brings back a URL that an earlier write
//! used, and the checkers of visits rely on each URL naming one write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Load, pause};
use crate::history::{Call, Change, Reply};

/// Each router makes this many calls on a link, one at a time, before the next link is taken.
const CALLS: usize = 8;

pub(super) fn start(load: &Arc<Load>, links_a_second: f64, mut rng: StdRng) {
    load.spawn_until_stopped(|load| async move {
        for number in 0.. {
            pause(links_a_second, &mut rng).await;
            // The calls are not cancelled when the load stops, so that each is recorded.
            let race = race(load.clone(), format!("undo-{number}"), StdRng::from_rng(&mut rng));
            load.tasks.spawn(race);
        }
    });
}

async fn race(load: Arc<Load>, code: String, mut seeds: StdRng) {
    // The highest version that an answer has shown.
    let (known, code, load) = (&AtomicU64::new(0), &code, &load);
    let client = |router| {
        let mut rng = StdRng::from_rng(&mut seeds);
        async move {
            for step in 0..CALLS {
                let url = format!("https://example.com/{code}/{router}/{step}");
                let call = choose(code.clone(), url, known.load(Relaxed), &mut rng);
                let op = load.routers.route(router).call(router, call).await;
                known.fetch_max(op.reply().and_then(Reply::version).unwrap_or(0), Relaxed);
                let is_answered = op.reply().is_some();
                load.recorded().undo_ops.push(op);
                if !is_answered {
                    break;
                }
            }
        }
    };
    join_all((0..load.routers.count()).map(client).collect::<Vec<_>>()).await;
}

fn choose(code: String, url: String, known: u64, rng: &mut StdRng) -> Call {
    let if_match = rng.random_bool(0.2).then_some(known);
    match rng.random_range(0..100) {
        _ if known == 0 => Call::Claim { code, url },
        ..5 => Call::Claim { code, url },
        5..30 => Call::Edit { code, change: Change::Url(url), if_match },
        30..42 => Call::Delete { code, if_match },
        42..52 => Call::Get { code },
        52..80 => Call::Undo { code, to: None, if_match },
        _ => Call::Undo { code, to: Some(rng.random_range(1..=known)), if_match },
    }
}

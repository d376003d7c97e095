//! Writes and reads parts. A part holds one interval's items in order, as a sequence of blocks, of
//! which only a few are in memory at once.

use ring::digest::{Context, SHA256};
use terse_model::{Interval, Position};
use terse_protocol::Item;

use crate::block::{self, BlockReader, compute};
use crate::document::Hex;
use crate::file::File;
use crate::manifest::Part;
use crate::run::{Progress, Run};
use crate::{Corruption, Error, Page, Source, Store};

/// Reads are large enough that S3's latency per request matters little.
const READ_BYTES: u64 = 8 << 20;

/// Copies `interval` to a new file.
pub(crate) async fn write(
    store: &Store,
    name: String,
    source: &impl Source,
    interval: Interval,
    run: &Run<'_>,
) -> Result<Part, Error> {
    let mut upload = store.upload(&name).await?;
    let mut progress = run.progress(interval);
    let mut hash = Context::new(&SHA256);
    let (mut count, mut links, mut item_bytes, mut bytes) = (0, 0, 0, 0);
    let mut first = interval.first;
    loop {
        let started = run.throttle.wait().await;
        let rest = Interval { first, ..interval };
        let Page { last, items } = source.page(rest).await.map_err(Error::Cluster)?;
        let found = count_links(&items);
        count += items.len() as u64;
        let packed = compute(move || {
            let is_sound =
                rest.contains(last) && misplaced(&items, Interval { first, last }).is_none();
            let (block, size) = block::pack(&items).filter(|_| is_sound)?;
            hash.update(&block);
            Some((block, size, hash))
        });
        let (block, size);
        (block, size, hash) = packed.await.ok_or(Error::BadPage(first))?;
        run.throttle.charge(size, started);
        links += found;
        item_bytes += size;
        bytes += block.len() as u64;
        upload.write(block.into()).await?;
        progress.reach(last, found);
        if last == interval.last {
            break;
        }
        first = Position(last.0 + 1);
    }
    upload.finish().await?;
    Ok(Part {
        first: Hex(interval.first.0.to_be_bytes()),
        last: Hex(interval.last.0.to_be_bytes()),
        items: count,
        links,
        item_bytes,
        file: File { name, bytes, sha256: hash.finish().into() },
    })
}

/// Passes each block's items and their size to `take`. Fails unless the file matches `part`.
pub(crate) async fn read(
    store: &Store,
    part: &Part,
    mut progress: Progress<'_>,
    mut take: impl AsyncFnMut(Vec<Item>, u64) -> Result<(), Error>,
) -> Result<(), Error> {
    let damaged = |corruption| store.damaged(&part.file.name, corruption);
    let mut blocks = BlockReader::new(store, &part.file.name, 0..part.file.bytes, READ_BYTES);
    let (mut count, mut rest) = (0, part.interval());
    while let Some((items, size)) = blocks.next::<Item>().await? {
        if let Some(position) = misplaced(&items, rest) {
            return Err(damaged(Corruption::Misplaced(position)));
        }
        let found = count_links(&items);
        count += items.len() as u64;
        if let Some(last) = items.last() {
            rest.first = last.position();
            take(items, size).await?;
            progress.reach(rest.first, found);
        }
    }
    blocks.check_hash(part.file.sha256)?;
    if count != part.items {
        return Err(damaged(Corruption::Count { found: count, expected: part.items }));
    }
    progress.reach(rest.last, 0);
    Ok(())
}

fn count_links(items: &[Item]) -> u64 {
    items.iter().filter(|item| matches!(item, Item::Record(..))).count() as u64
}

/// Returns the position of the first item that is outside `interval` or out of order.
fn misplaced(items: &[Item], mut interval: Interval) -> Option<Position> {
    items.iter().map(Item::position).find(|&position| {
        let fits = interval.contains(position);
        // Two keys may share a position.
        interval.first = position;
        !fits
    })
}

//! Writes and reads files of updates, as sequences of [blocks](crate::block) with an index.

use std::collections::VecDeque;

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use terse_model::{Interval, Position};
use terse_wire::codec;

use crate::block::{self, BlockReader, compute};
use crate::document::Hex;
use crate::file::File;
use crate::store::Upload;
use crate::update::Update;
use crate::{Corruption, Error, Store};

/// The size of a block before compression, and of one read. A restore reads many files at once.
const BLOCK_BYTES: usize = 512 << 10;
const READ_BYTES: u64 = 1 << 20;

/// A file of updates, with the index of its blocks.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UpdateFile {
    #[serde(flatten)]
    pub file: File,
    /// The last position and the end of each block. One position may go on in the next block.
    blocks: Vec<(Hex<8>, u64)>,
}

/// A writer of updates, which must come in the order of their positions.
pub(crate) struct UpdateWriter<'a> {
    name: &'a str,
    upload: Upload<'a>,
    hash: Context,
    blocks: Vec<(Hex<8>, u64)>,
    pending: Vec<Update>,
    pending_bytes: usize,
    pub versions: u64,
    pub update_bytes: u64,
}

impl<'a> UpdateWriter<'a> {
    pub(crate) async fn create(store: &'a Store, name: &'a str) -> Result<Self, Error> {
        let (upload, hash) = (store.upload(name).await?, Context::new(&SHA256));
        let (blocks, pending, pending_bytes, versions, update_bytes) = Default::default();
        Ok(Self { name, upload, hash, blocks, pending, pending_bytes, versions, update_bytes })
    }

    pub(crate) async fn write(&mut self, updates: Vec<Update>) -> Result<(), Error> {
        for update in updates {
            let bytes = codec::size(&update);
            (self.pending_bytes, self.update_bytes) =
                (self.pending_bytes + bytes, self.update_bytes + bytes as u64);
            self.versions += u64::from(matches!(update, Update::Version(..)));
            self.pending.push(update);
            if self.pending_bytes >= BLOCK_BYTES {
                self.flush().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Error> {
        let Some(last) = self.pending.last().map(Update::position) else { return Ok(()) };
        let updates = std::mem::take(&mut self.pending);
        let (block, _) =
            compute(move || block::pack(&updates)).await.ok_or(Error::BadPage(last))?;
        self.hash.update(&block);
        self.blocks.push((Hex(last.0.to_be_bytes()), self.bytes() + block.len() as u64));
        self.pending_bytes = 0;
        self.upload.write(block.into()).await
    }

    fn bytes(&self) -> u64 {
        self.blocks.last().map_or(0, |(_, end)| *end)
    }

    pub(crate) async fn finish(mut self) -> Result<UpdateFile, Error> {
        self.flush().await?;
        let (name, bytes) = (self.name.to_owned(), self.bytes());
        self.upload.finish().await?;
        let file = File { name, bytes, sha256: self.hash.finish().into() };
        Ok(UpdateFile { file, blocks: self.blocks })
    }
}

impl UpdateFile {
    /// Reads the whole file, and passes each block's updates to `take`. Fails unless it is intact.
    pub(crate) async fn check(
        &self,
        store: &Store,
        mut take: impl FnMut(Vec<Update>),
    ) -> Result<(), Error> {
        let mut blocks = BlockReader::new(store, &self.file.name, 0..self.file.bytes, READ_BYTES);
        let mut last = Position(0);
        while let Some((updates, _)) = blocks.next::<Update>().await? {
            for position in updates.iter().map(Update::position) {
                if std::mem::replace(&mut last, position) > position {
                    return Err(store.damaged(&self.file.name, Corruption::Misplaced(position)));
                }
            }
            take(updates);
        }
        blocks.check_hash(self.file.sha256)
    }

    /// Begins to read the blocks that may have updates in `interval`.
    fn open<'a>(&'a self, store: &'a Store, interval: Interval) -> BlockReader<'a> {
        let ends_before = |position: Position| {
            self.blocks.partition_point(|(last, _)| u64::from_be_bytes(last.0) < position.0)
        };
        let end_of = |blocks: usize| blocks.checked_sub(1).map_or(0, |last| self.blocks[last].1);
        let after = interval.last.0.checked_add(1).map(|next| ends_before(Position(next)) + 1);
        let last = after.unwrap_or(usize::MAX).min(self.blocks.len());
        let span = end_of(ends_before(interval.first))..end_of(last);
        BlockReader::new(store, &self.file.name, span, READ_BYTES)
    }
}

/// One file's next updates within an interval.
struct Input<'a> {
    blocks: Option<BlockReader<'a>>,
    buffer: VecDeque<(Position, Update)>,
}

impl Input<'_> {
    /// Reads until the buffer has all updates of its first position. Returns the last position for
    /// which that is so.
    async fn fill(&mut self, interval: Interval) -> Result<Position, Error> {
        while let Some(blocks) = &mut self.blocks {
            if let Some(((first, _), (last, _))) = self.buffer.front().zip(self.buffer.back())
                && first < last
            {
                return Ok(Position(last.0 - 1));
            }
            match blocks.next::<Update>().await? {
                None => self.blocks = None,
                Some((updates, _)) => {
                    let placed = updates.into_iter().map(|update| (update.position(), update));
                    self.buffer.extend(placed.filter(|(it, _)| interval.contains(*it)));
                }
            }
        }
        Ok(interval.last)
    }
}

/// Reads the updates of several files within an interval, by a k-way merge.
pub(crate) struct UpdateMerger<'a> {
    interval: Interval,
    inputs: Vec<Input<'a>>,
}

impl<'a> UpdateMerger<'a> {
    /// `files` are in the order of time.
    pub(crate) fn new(
        store: &'a Store,
        files: impl IntoIterator<Item = &'a UpdateFile>,
        interval: Interval,
    ) -> Self {
        let input = |file: &'a UpdateFile| Input {
            blocks: Some(file.open(store, interval)),
            buffer: VecDeque::new(),
        };
        Self { interval, inputs: files.into_iter().map(input).collect() }
    }

    /// Returns the next updates up to `last` at most, in the order of their positions and then of
    /// time, and the position up to which there are no others.
    pub(crate) async fn next(&mut self, last: Position) -> Result<(Vec<Update>, Position), Error> {
        let fills = self.inputs.iter_mut().map(|input| input.fill(self.interval));
        let reached =
            futures_util::future::try_join_all(fills).await?.into_iter().fold(last, Ord::min);
        let mut updates = Vec::new();
        for Input { buffer, .. } in &mut self.inputs {
            updates.extend(buffer.drain(..buffer.partition_point(|(it, _)| *it <= reached)));
        }
        updates.sort_by_key(|(position, _)| *position);
        Ok((updates.into_iter().map(|(_, update)| update).collect(), reached))
    }
}

//! Encodes and reads blocks, each of which holds up to about a megabyte of items or updates,
//! compressed.
//!
//! A block is a header with its length, then a zstd frame of the codec's list of them. Each frame
//! has its own checksum, so a file that is corrupted after its check still loads no wrong data into
//! a cluster. The header is a skippable frame, so the `zstd` program can read a file of blocks.

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use ring::digest::{Context, SHA256};
use serde::{Serialize, de::DeserializeOwned};
use terse_wire::codec::{self, MAX_BYTES};
use tokio::task::spawn_blocking;
use zstd::zstd_safe::{CParameter, compress_bound};

use crate::document::Hex;
use crate::{Corruption, Error, Store};

/// zstd's default, which keeps up with a cluster on one core.
const LEVEL: i32 = 3;

/// The magic number of a skippable frame, and the size of the length that follows.
const MARK: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 4, 0, 0, 0];

const HEADER_BYTES: usize = MARK.len() + size_of::<u32>();

/// Returns the block and the size of its items, or `None` if they are too large to be read back.
pub(crate) fn pack(items: &[impl Serialize]) -> Option<(Vec<u8>, u64)> {
    let plain = codec::encode(items);
    (plain.len() <= MAX_BYTES).then(|| (compress(&plain), plain.len() as u64))
}

fn compress(plain: &[u8]) -> Vec<u8> {
    let frame = zstd::bulk::Compressor::new(LEVEL).and_then(|mut zstd| {
        zstd.set_parameter(CParameter::ChecksumFlag(true))?;
        zstd.compress(plain)
    });
    let frame = frame.expect("zstd has room for any input");
    [&MARK[..], &(frame.len() as u32).to_le_bytes(), &frame].concat()
}

/// Returns the length of the frame that follows a header.
fn frame_bytes(header: &[u8]) -> Result<usize, Corruption> {
    let length = header.strip_prefix(&MARK).and_then(|length| length.try_into().ok());
    let length = length.map(|length| u32::from_le_bytes(length) as usize);
    length.filter(|&length| length <= compress_bound(MAX_BYTES)).ok_or(Corruption::Framing)
}

/// Returns a frame's items and their uncompressed size.
fn unpack<T: DeserializeOwned>(frame: &[u8]) -> Result<(Vec<T>, u64), Corruption> {
    let plain = zstd::bulk::decompress(frame, MAX_BYTES).map_err(Corruption::Compression)?;
    Ok((codec::decode(&plain)?, plain.len() as u64))
}

/// Runs CPU-heavy work on the blocking pool, so that the caller's thread keeps connections alive.
pub(crate) async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work).await.expect("it neither panics nor is cancelled")
}

/// Reads the blocks in a span of a file, through a buffer.
pub(crate) struct BlockReader<'a> {
    store: &'a Store,
    name: &'a str,
    /// What is not in the buffer yet.
    rest: Range<u64>,
    read_bytes: u64,
    buffer: BytesMut,
    hash: Context,
}

impl<'a> BlockReader<'a> {
    pub(crate) fn new(store: &'a Store, name: &'a str, span: Range<u64>, read_bytes: u64) -> Self {
        let (buffer, hash) = (BytesMut::new(), Context::new(&SHA256));
        Self { store, name, rest: span, read_bytes, buffer, hash }
    }

    /// Returns the next block's contents and their uncompressed size.
    pub(crate) async fn next<T: DeserializeOwned + Send + 'static>(
        &mut self,
    ) -> Result<Option<(Vec<T>, u64)>, Error> {
        if self.buffer.is_empty() && self.rest.is_empty() {
            return Ok(None);
        }
        let (store, name) = (self.store, self.name);
        let damaged = |corruption| store.damaged(name, corruption);
        let header = self.take(HEADER_BYTES).await?;
        let frame = self.take(frame_bytes(&header).map_err(damaged)?).await?;
        let mut hash = self.hash.clone();
        let hash_and_unpack = move || {
            hash.update(&header);
            hash.update(&frame);
            (unpack(&frame), hash)
        };
        let unpacked;
        (unpacked, self.hash) = compute(hash_and_unpack).await;
        unpacked.map(Some).map_err(damaged)
    }

    /// Fails unless the blocks that were read have this hash.
    pub(crate) fn check_hash(self, expected: Hex<32>) -> Result<(), Error> {
        let is_intact = Hex::from(self.hash.finish()) == expected;
        if is_intact { Ok(()) } else { Err(self.store.damaged(self.name, Corruption::Checksum)) }
    }

    async fn take(&mut self, count: usize) -> Result<Bytes, Error> {
        while self.buffer.len() < count {
            if self.rest.is_empty() {
                return Err(self.store.damaged(self.name, Corruption::Framing));
            }
            let end = self.rest.end.min(self.rest.start + self.read_bytes);
            self.buffer.extend_from_slice(&self.store.read(self.name, self.rest.start..end).await?);
            self.rest.start = end;
        }
        Ok(self.buffer.split_to(count).freeze())
    }
}

#[cfg(test)]
mod tests {
    use terse_protocol::Item;

    use super::*;

    #[test]
    fn no_length_can_exhaust_memory() {
        let endless = [&MARK[..], &[0xff; 4]].concat();
        assert!(matches!(frame_bytes(&endless), Err(Corruption::Framing)));
        let bomb = compress(&vec![0; MAX_BYTES + 1]);
        assert!(matches!(unpack::<Item>(&bomb[HEADER_BYTES..]), Err(Corruption::Compression(_))));
    }

    #[test]
    fn an_item_of_a_later_kind_is_refused() {
        let later = compress(&codec::encode(&[200u8][..]));
        assert!(matches!(unpack::<Item>(&later[HEADER_BYTES..]), Err(Corruption::Encoding(_))));
    }

    #[test]
    fn a_file_of_blocks_is_a_zstd_file() {
        let file = [compress(b"one, "), compress(b"two")].concat();
        assert_eq!(zstd::decode_all(&file[..]).unwrap(), b"one, two");
    }
}

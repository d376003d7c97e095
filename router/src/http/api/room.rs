//! The memory that one worker's API calls may take.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Two of the largest batches, a dozen ordinary ones of a thousand links, or two thousand single creates.
pub(crate) const API_ROOM: usize = 64 << 20;

/// The memory that a call is taken to need besides its body.
const CALL_OVERHEAD: usize = 32 << 10;

/// What a batch takes besides its body: two more copies of its text, and for each link its draft,
/// its write and its result.
pub(super) fn for_batch(links: usize, body: usize) -> usize {
    2 * body + links * 4096
}

pub(super) struct NoRoom;

/// One call's share, which is given back when it is dropped.
pub(super) struct Room(OwnedSemaphorePermit);

impl Room {
    pub fn is_left(all: &Semaphore) -> bool {
        all.available_permits() >= CALL_OVERHEAD
    }

    pub fn for_call(all: &Arc<Semaphore>) -> Result<Self, NoRoom> {
        Self::take(all, CALL_OVERHEAD)
    }

    fn take(all: &Arc<Semaphore>, bytes: usize) -> Result<Self, NoRoom> {
        let permit =
            u32::try_from(bytes).ok().and_then(|n| all.clone().try_acquire_many_owned(n).ok());
        permit.map(Self).ok_or(NoRoom)
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), NoRoom> {
        let more = Self::take(self.0.semaphore(), bytes)?;
        self.0.merge(more.0);
        Ok(())
    }

    /// Keeps the room until a large answer has been sent, which takes as long as its reader likes.
    pub fn keep_for(self, answer: Vec<u8>) -> Bytes {
        struct Held {
            answer: Vec<u8>,
            _room: Room,
        }

        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.answer
            }
        }

        Bytes::from_owner(Held { answer, _room: self })
    }
}

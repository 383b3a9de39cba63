//! The buffers that a thread reads HTTP/1 into.
//!
//! A short read is copied out. A long one takes the buffer with it, and the thread has it back if
//! those bytes are dropped before the next. So no read keeps more than four times its length.

use bytes::{BufMut, BytesMut, buf::Limit};
use manyshake_os::cache;
use manyshake_os::recycle::BUFFER_SIZES;
use std::cell::{Cell, RefCell};

/// The length of the smallest buffer.
pub(crate) const READ_LEN: usize = BUFFER_SIZES[0];

thread_local! {
    static BUFFERS: RefCell<[BytesMut; BUFFER_SIZES.len()]> = RefCell::default();
    /// The position of the one that the last long read took with it, and the length of its room.
    static TAKEN: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// Reads from one peer.
#[derive(Default)]
pub(crate) struct AdaptiveReader {
    /// The length of the longest read, halved at each since. A peer that has little at a time gets
    /// no large buffer, from which every read would be copied.
    recent: u32,
}

impl AdaptiveReader {
    /// Appends to `unread` what `read` puts into its room, which has `limit` bytes at most.
    pub(crate) fn fill<T>(
        &mut self,
        unread: &mut BytesMut,
        limit: usize,
        read: impl FnOnce(&mut Limit<&mut BytesMut>) -> T,
    ) -> T {
        let is_earned = |len| len / 4 <= self.recent as usize;
        let is_outgrown = |pair: &&[usize]| pair[0] < limit && is_earned(pair[1]);
        let position = BUFFER_SIZES.windows(2).take_while(is_outgrown).count();
        let (len, room) = (BUFFER_SIZES[position], BUFFER_SIZES[position].min(limit));
        BUFFERS.with_borrow_mut(|buffers| {
            let buffer = &mut buffers[position];
            buffer.reserve(len);
            let result = read(&mut buffer.limit(room));
            if buffer.is_empty() {
                return result;
            }
            self.recent = (buffer.len() as u32).max(self.recent / 2);
            match unread.is_empty() {
                true if buffer.len() >= len / 4 && buffer.len() > READ_LEN / 4 => {
                    *unread = buffer.split();
                    TAKEN.set(Some((position, room)));
                }
                true => *unread = BytesMut::from(&buffer[..]),
                false => unread.extend_from_slice(buffer),
            }
            buffer.clear();
            result
        })
    }
}

/// For a caller that will keep the last read for long. The next gets its buffer now, so that there
/// is time to fetch it into the [`cache`].
pub(crate) fn replace_taken() {
    if let Some((position, room)) = TAKEN.take() {
        BUFFERS.with_borrow_mut(|buffers| {
            buffers[position].reserve(BUFFER_SIZES[position]);
            cache::expect_to_fill(&buffers[position].spare_capacity_mut()[..room]);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers `len` times `byte`.
    fn read(reader: &mut AdaptiveReader, limit: usize, byte: u8, len: usize) -> BytesMut {
        let mut unread = BytesMut::new();
        reader.fill(&mut unread, limit, |room| {
            room.put_bytes(byte, len.min(room.remaining_mut()))
        });
        unread
    }

    #[test]
    fn no_read_keeps_more_than_four_times_its_length() {
        let (mut random, mut reader) = (fastrand::Rng::with_seed(1), AdaptiveReader::default());
        let mut kept = Vec::new();
        for byte in 0..200 {
            let limit = [32 << 10, READ_LEN, 240 << 10, usize::MAX][random.usize(..4)];
            let offered = random.usize(1..600 << 10) >> random.u8(..4);
            let unread = read(&mut reader, limit, byte, offered);
            let most = offered.min(limit);
            assert!((most.min(READ_LEN)..=most).contains(&unread.len()));
            if random.bool() {
                replace_taken();
            }
            kept.push((byte, unread));
        }
        // With the thread's own handles gone, each read can have all of the buffer that it keeps.
        BUFFERS.take();
        for (byte, mut unread) in kept {
            let len = unread.len();
            assert!(unread == vec![byte; len]);
            unread.clear();
            assert!(unread.try_reclaim(len) && !unread.try_reclaim(4 * len + 1));
        }
    }

    #[test]
    fn the_room_follows_what_a_peer_has_at_a_time() {
        let mut reader = AdaptiveReader::default();
        let mut kib = |offered: usize| read(&mut reader, 480 << 10, 0, offered << 10).len() >> 10;
        assert_eq!([999, 999, 1, 999].map(&mut kib), [128, 480, 1, 480]);
        assert_eq!([64, 64, 64, 999].map(&mut kib), [64, 64, 64, 256]);
        assert_eq!([1, 1, 1, 999].map(&mut kib), [1, 1, 1, 128]);
    }
}

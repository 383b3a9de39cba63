//! Appends short pieces to a buffer, with copies of fixed sizes: those are a few instructions
//! each, and any other is a call.

/// The most that is copied at once.
pub(crate) const BLOCK_LEN: usize = 16;

/// What does not fit is left out but counted, so that the caller can make room and try again.
pub(crate) struct Cursor<'a> {
    pub(crate) room: &'a mut [u8],
    pub(crate) at: usize,
}

impl Cursor<'_> {
    /// The room that is enough for all so far, with the spare bytes of a last block.
    pub(crate) fn needed(&self) -> usize {
        self.at + BLOCK_LEN
    }

    /// Appends the first `len` bytes of `block`.
    #[inline(always)]
    pub(crate) fn block<const N: usize>(&mut self, block: &[u8; N], len: usize) {
        if let Some(room) = self.take_room(N) {
            room.copy_from_slice(block);
        }
        self.at = self.at - N + len;
    }

    /// Appends `text`. Returns what `inspect` makes of its words of eight bytes, ORed together.
    #[inline(always)]
    pub(crate) fn text(&mut self, text: &[u8], inspect: impl Fn(u64) -> u64) -> u64 {
        let Some(room) = self.take_room(text.len()) else {
            return 0;
        };
        let (Some(last), Some(room_for_last)) = (text.last_chunk(), room.last_chunk_mut()) else {
            return copy_short(text, room).map_or(0, inspect);
        };
        let copy = |word: &[u8; 8], room: &mut [u8; 8]| {
            *room = *word;
            inspect(u64::from_ne_bytes(*word))
        };
        // It may overlap the one before.
        let found = copy(last, room_for_last);
        let words = text.as_chunks().0.iter().zip(room.as_chunks_mut().0);
        words.fold(found, |found, (word, room)| found | copy(word, room))
    }

    #[inline(always)]
    pub(crate) fn number(&mut self, number: u64) {
        self.digits(number, number.checked_ilog10().unwrap_or(0) + 1);
    }

    /// Appends the last `count` digits of `number`.
    #[inline(always)]
    pub(crate) fn digits(&mut self, mut number: u64, count: u32) {
        for digit in self
            .take_room(count as usize)
            .unwrap_or_default()
            .iter_mut()
            .rev()
        {
            (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
        }
    }

    #[inline(always)]
    fn take_room(&mut self, len: usize) -> Option<&mut [u8]> {
        let start = self.at;
        self.at += len;
        self.room.get_mut(start..self.at)
    }
}

/// Copies fewer than eight bytes with no loop. Returns a word that has each of them, and no other.
#[inline(always)]
fn copy_short(text: &[u8], room: &mut [u8]) -> Option<u64> {
    let [first, last] = match (text.first_chunk::<4>(), text.last_chunk::<4>()) {
        (Some(&first), Some(&last)) => {
            *room.first_chunk_mut()? = first;
            *room.last_chunk_mut()? = last;
            [first, last]
        }
        _ => {
            let places = [0, text.len() / 2, text.len().checked_sub(1)?, 0];
            places.into_iter().for_each(|at| room[at] = text[at]);
            [places.map(|at| text[at]); 2]
        }
    };
    Some(u64::from(u32::from_ne_bytes(first)) << 32 | u64::from(u32::from_ne_bytes(last)))
}

//! Keeps only the keys that a thread expanded last in that form.
//!
//! An AES-GCM key is some 30 times as large once expanded, and would be half of what an idle
//! connection holds. To expand it again takes about as long as to fetch it from main memory.

use crate::cipher::{Cipher, CipherKey, Ciphers};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use zeroize::Zeroizing;

/// For each thread. A connection has two.
const MOST_EXPANDED: usize = 1024;
const LONGEST_KEY: usize = 32;
/// A key is expanded on the stack, which is in the cache, for this many records: a connection with
/// one request has that and its `close_notify`.
const USES_BEFORE_KEEPING: u8 = 2;

/// Its key is wiped as soon as it is emptied or dropped.
type KeySlot = Cell<Option<Box<CipherKey>>>;

thread_local! {
    /// The slots that were filled last, the oldest first.
    static FILLED: RefCell<VecDeque<Weak<KeySlot>>> = const { RefCell::new(VecDeque::new()) };
}

/// A key that is expanded when it is needed. It holds no nonce, so forgetting cannot repeat one.
pub(super) struct LazyKey {
    bytes: Zeroizing<[u8; LONGEST_KEY]>,
    len: u8,
    /// It stops at [`USES_BEFORE_KEEPING`].
    uses: Cell<u8>,
    ciphers: Ciphers,
    cipher: Cipher,
    slot: Rc<KeySlot>,
}

impl LazyKey {
    pub(super) fn new(ciphers: Ciphers, cipher: Cipher, bytes: &[u8]) -> Option<Self> {
        let mut key = Self {
            bytes: Zeroizing::default(),
            len: bytes.len() as u8,
            uses: Cell::new(0),
            ciphers,
            cipher,
            slot: Rc::default(),
        };
        key.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(key)
    }

    /// `None` if the key does not fit its cipher.
    pub(super) fn with<T>(&self, work: impl FnOnce(&CipherKey) -> T) -> Option<T> {
        if self.uses.get() < USES_BEFORE_KEEPING {
            return self.with_temporary(work);
        }
        let key = self.slot.take().or_else(|| self.keep())?;
        let result = work(&key);
        self.slot.set(Some(key));
        Some(result)
    }

    #[inline(never)]
    fn with_temporary<T>(&self, work: impl FnOnce(&CipherKey) -> T) -> Option<T> {
        self.uses.update(|uses| uses + 1);
        self.expand().as_ref().map(work)
    }

    #[cold]
    fn keep(&self) -> Option<Box<CipherKey>> {
        FILLED.with_borrow_mut(|filled| {
            if filled.len() == MOST_EXPANDED
                && let Some(oldest) = filled.pop_front().as_ref().and_then(Weak::upgrade)
            {
                oldest.set(None);
            }
            filled.push_back(Rc::downgrade(&self.slot));
        });
        self.expand().map(Box::new)
    }

    fn expand(&self) -> Option<CipherKey> {
        CipherKey::new(self.ciphers, self.cipher, &self.bytes[..self.len.into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_keys_are_forgotten_and_seal_alike_afterwards() {
        let tag = |key: &CipherKey| key.seal(&[0; 12], b"", &mut []).unwrap();
        for ciphers in Ciphers::available() {
            let bytes = |number: usize| (number as u128).to_le_bytes();
            let new = |number| LazyKey::new(ciphers, Cipher::Aes128Gcm, &bytes(number)).unwrap();
            let keys: Vec<_> = (0..MOST_EXPANDED + 10).map(new).collect();
            for (number, key) in keys
                .iter()
                .enumerate()
                .cycle()
                .take(usize::from(USES_BEFORE_KEEPING + 2) * keys.len())
            {
                let library = CipherKey::new(Ciphers::LIBRARY, Cipher::Aes128Gcm, &bytes(number));
                assert_eq!(key.with(tag), library.as_ref().map(tag));
            }
            let is_expanded: Vec<_> = keys.iter().map(|key| key.slot.take().is_some()).collect();
            assert_eq!(
                is_expanded,
                [&[false; 10][..], &[true; MOST_EXPANDED]].concat()
            );
        }
    }
}

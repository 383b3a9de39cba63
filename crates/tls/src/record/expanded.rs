//! Keeps only the keys that a thread expanded last in that form.
//!
//! An AES-GCM key is some 30 times as large once expanded, and would be half of what an idle
//! connection holds. To expand it again takes about as long as to fetch it from main memory.

use crate::cipher::{Cipher, Ciphers, Key};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use zeroize::Zeroizing;

/// For each thread. A connection has two.
const MOST_EXPANDED: usize = 1024;
const LONGEST_KEY: usize = 32;

/// Its key is wiped as soon as it is emptied or dropped.
type Slot = Cell<Option<Box<Key>>>;

thread_local! {
    /// The slots that were filled last, the oldest first.
    static FILLED: RefCell<VecDeque<Weak<Slot>>> = const { RefCell::new(VecDeque::new()) };
}

/// A key that is expanded when it is needed. It holds no nonce, so forgetting cannot repeat one.
pub(super) struct LazyKey {
    bytes: Zeroizing<[u8; LONGEST_KEY]>,
    len: u8,
    ciphers: Ciphers,
    cipher: Cipher,
    slot: Rc<Slot>,
}

impl LazyKey {
    pub(super) fn new(ciphers: Ciphers, cipher: Cipher, bytes: &[u8]) -> Option<Self> {
        let mut key = Self {
            bytes: Zeroizing::default(),
            len: bytes.len() as u8,
            ciphers,
            cipher,
            slot: Rc::default(),
        };
        key.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(key)
    }

    /// `None` if the key does not fit its cipher.
    pub(super) fn with<T>(&self, work: impl FnOnce(&Key) -> T) -> Option<T> {
        let key = self.slot.take().or_else(|| self.expand())?;
        let result = work(&key);
        self.slot.set(Some(key));
        Some(result)
    }

    #[cold]
    fn expand(&self) -> Option<Box<Key>> {
        FILLED.with_borrow_mut(|filled| {
            if filled.len() == MOST_EXPANDED
                && let Some(oldest) = filled.pop_front().as_ref().and_then(Weak::upgrade)
            {
                oldest.set(None);
            }
            filled.push_back(Rc::downgrade(&self.slot));
        });
        Key::new(self.ciphers, self.cipher, &self.bytes[..self.len.into()]).map(Box::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_keys_are_forgotten_and_seal_alike_afterwards() {
        let tag = |key: &Key| key.seal(&[0; 12], b"", &mut []).unwrap();
        for ciphers in Ciphers::available() {
            let bytes = |number: usize| (number as u128).to_le_bytes();
            let new = |number| LazyKey::new(ciphers, Cipher::Aes128Gcm, &bytes(number)).unwrap();
            let keys: Vec<_> = (0..MOST_EXPANDED + 10).map(new).collect();
            for (number, key) in keys.iter().enumerate().cycle().take(2 * keys.len()) {
                let library = Key::new(Ciphers::LIBRARY, Cipher::Aes128Gcm, &bytes(number));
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

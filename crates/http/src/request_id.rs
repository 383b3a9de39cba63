//! What ties a request's lines together, in our logs and in its backend's.

use aws_lc_rs::cipher::{AES_128, EncryptingKey, EncryptionContext, UnboundCipherKey};
use std::cell::RefCell;
use std::fmt;

/// So many are made in one call of the cipher.
const BATCH_LEN: usize = 64;

/// A count, encrypted under a random key of its thread. So it needs no system call, and tells
/// nothing of the time, the host or the number of requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId([u8; 16]);

impl RequestId {
    /// One that has not been given out before.
    pub fn generate() -> Self {
        thread_local!(static GENERATOR: RefCell<Box<Generator>> = Generator::new().into());
        GENERATOR.with_borrow_mut(|generator| generator.next())
    }

    /// Its 32 hexadecimal digits.
    #[inline]
    pub fn text(self) -> [u8; 32] {
        // Without a table or a branch, so that it compiles to a few vector instructions.
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        let mut text = [0; 32];
        for (pair, byte) in text.as_chunks_mut().0.iter_mut().zip(self.0) {
            *pair = [digit(byte >> 4), digit(byte & 15)];
        }
        text
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.text()).map_err(|_| fmt::Error)?)
    }
}

struct Generator {
    key: EncryptingKey,
    count: u128,
    batch: [[u8; 16]; BATCH_LEN],
}

impl Generator {
    fn new() -> Box<Self> {
        let mut secret = [0; 16];
        aws_lc_rs::rand::fill(&mut secret).expect("the system has random bytes");
        let key = UnboundCipherKey::new(&AES_128, &secret).and_then(EncryptingKey::ctr);
        Box::new(Self {
            key: key.expect("the key has the cipher's length"),
            count: 0,
            batch: [[0; 16]; BATCH_LEN],
        })
    }

    fn next(&mut self) -> RequestId {
        let position = (self.count % BATCH_LEN as u128) as usize;
        if position == 0 {
            self.refill();
        }
        self.count += 1;
        RequestId(self.batch[position])
    }

    #[cold]
    fn refill(&mut self) {
        let counter = EncryptionContext::Iv128(self.count.to_be_bytes().into());
        self.batch.fill([0; 16]);
        (self.key)
            .less_safe_encrypt(self.batch.as_flattened_mut(), counter)
            .expect("counter mode takes any bytes");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn none_repeats_across_batches_or_threads() {
        let make = || Vec::from_iter((0..5 * BATCH_LEN).map(|_| RequestId::generate()));
        let all = [make(), std::thread::spawn(make).join().unwrap()].concat();
        // Not even in half of their bytes, as counts would.
        for half in [0..8, 8..16] {
            let halves: HashSet<_> = all.iter().map(|id| &id.0[half.clone()]).collect();
            assert_eq!(halves.len(), all.len());
        }
    }

    #[test]
    fn the_text_is_hexadecimal() {
        let number = 0x0123_4567_89ab_cdef_f0e1_d2c3_b4a5_9600_u128;
        let text = RequestId(number.to_be_bytes()).to_string();
        assert_eq!(text, format!("{number:032x}"));
    }
}

//! Random bytes for what is no key: TLS 1.3's server random, and tickets' nonces and age offsets.
//! rustls takes no secret of a TLS 1.3 handshake with tickets from its provider's generator.
//!
//! A call to the library's generator costs as much for 4 bytes as for hundreds, so they are drawn
//! ahead. A restored snapshot of the machine would repeat them. Each use must survive that: TLS 1.3
//! always has a fresh key exchange too, and the tickets' cipher allows a repeated nonce.

use rustls::crypto::{GetRandomFailed, SecureRandom};
use std::cell::RefCell;

const DRAWN_LEN: usize = 1024;

thread_local! {
    /// With the number of bytes that are left, at its start.
    static DRAWN: RefCell<([u8; DRAWN_LEN], usize)> = const { RefCell::new(([0; _], 0)) };
}

#[derive(Debug)]
pub(crate) struct BufferedRandom;

impl SecureRandom for BufferedRandom {
    fn fill(&self, out: &mut [u8]) -> Result<(), GetRandomFailed> {
        DRAWN.with_borrow_mut(|(bytes, left)| {
            for out in out.chunks_mut(DRAWN_LEN) {
                if *left < out.len() {
                    *left = 0;
                    aws_lc_rs::rand::fill(bytes).map_err(|_| GetRandomFailed)?;
                    *left = DRAWN_LEN;
                }
                *left -= out.len();
                let taken = &mut bytes[*left..][..out.len()];
                out.copy_from_slice(taken);
                taken.fill(0);
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn no_bytes_are_given_twice_or_kept() {
        let mut all = Vec::new();
        for len in [32, 4, 12, 1024, 1000, 32, 3000].repeat(5) {
            let mut bytes = vec![0; len];
            BufferedRandom.fill(&mut bytes).unwrap();
            all.extend(bytes);
            DRAWN
                .with_borrow(|(bytes, left)| assert!(bytes[*left..].iter().all(|&byte| byte == 0)));
        }
        assert_eq!(
            HashSet::<_>::from_iter(all.windows(10)).len(),
            all.len() - 9
        );
    }
}

//! What the targets share.

use fastrand::Rng;
use tokio::io::{AsyncWriteExt, DuplexStream};

/// Takes a byte from the front of `input`, or 0 at its end.
pub fn byte(input: &mut &[u8]) -> u8 {
    input.split_off_first().copied().unwrap_or(0)
}

/// `bytes` in pieces whose sizes `seed` chooses.
pub fn pieces(mut bytes: &[u8], seed: u8) -> impl Iterator<Item = &[u8]> {
    let mut rng = Rng::with_seed(seed.into());
    let most = [1, 7, 100, 10_000][usize::from(seed % 4)].max(bytes.len() / 100);
    std::iter::from_fn(move || {
        let piece = bytes.split_off(..rng.usize(1..=most).min(bytes.len()));
        piece.filter(|piece| !piece.is_empty())
    })
}

/// Writes `pieces` so that the other end reads each by itself, and then closes.
pub async fn send_each<'a>(io: &mut DuplexStream, pieces: impl IntoIterator<Item = &'a [u8]>) {
    for piece in pieces {
        io.write_all(piece).await.unwrap();
        tokio::task::yield_now().await;
    }
    io.shutdown().await.unwrap();
}

/// Runs `work`, which may have `most` bytes allocated at one time.
#[track_caller]
pub fn within_memory<T>(most: usize, work: impl FnOnce() -> T) -> T {
    let mut result = None;
    let peak = allocation_counter::measure(|| result = Some(work())).bytes_max;
    assert!(peak <= most as u64, "{peak} bytes were held, not {most}");
    result.unwrap()
}

/// Adds the test that a target's seeds pass, and so do seeded changes to them.
macro_rules! test_seeds {
    () => {
        #[test]
        fn seeds_pass_whole_and_damaged() {
            let mut rng = fastrand::Rng::with_seed(1);
            for mut seed in seeds() {
                check(&seed);
                let position = rng.usize(..seed.len());
                seed[position] = rng.u8(..);
                check(&seed);
            }
        }
    };
}

pub(crate) use test_seeds;

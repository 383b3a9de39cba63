//! Times our paths beside the library.

use super::{Cipher, Ciphers, NONCE_LEN, TAG_LEN};
use manyshake_os::process::thread_cpu_time;
use std::hint::black_box;
use std::time::Duration;

/// A packet and a full record.
const LENGTHS: [usize; 2] = [1400, 16384];
/// The bytes in one timing.
const POOL_LEN: usize = 1 << 16;
/// Only the best time counts, since other work can only add to it.
const TRIALS: usize = 5;
/// A path that takes up to this many times the library's time is level with it.
const NOISE: f64 = 1.05;
/// The choice lasts as long as the process. So if the fastest path has lost at something, which one
/// disturbance can cause, all run again, up to this many times in all.
const HEATS: usize = 4;

const NONCE: [u8; NONCE_LEN] = [0; NONCE_LEN];
const AAD: [u8; 5] = [23, 3, 3, 0, 0];

/// The one of `paths` to use for `ciphers`, or the library.
pub(super) fn winner(paths: &[Ciphers], ciphers: &[Cipher]) -> Ciphers {
    let mut runners = vec![Ciphers::LIBRARY];
    runners.extend(paths.iter().filter(|path| path.is_ours(ciphers[0])));
    if runners.len() == 1 {
        return Ciphers::LIBRARY;
    }
    runners[settle(|| heat(&runners, ciphers))]
}

/// For each of `runners`, its time in each event.
fn heat(runners: &[Ciphers], ciphers: &[Cipher]) -> Vec<Vec<Duration>> {
    let (mut times, mut pool) = (vec![Vec::new(); runners.len()], vec![0; POOL_LEN]);
    for (&cipher, len) in ciphers.iter().flat_map(|it| LENGTHS.map(|len| (it, len))) {
        let mut bests = vec![[Duration::MAX; 2]; runners.len()];
        for _ in 0..TRIALS {
            for (runner, best) in runners.iter().zip(&mut bests) {
                let [sealing, opening] = runner.time_both_ways(cipher, len, &mut pool);
                *best = [best[0].min(sealing), best[1].min(opening)];
            }
        }
        for (times, best) in times.iter_mut().zip(bests) {
            times.extend(best);
        }
    }
    times
}

/// The row to use, by the best times of as many heats as it takes.
fn settle(mut heat: impl FnMut() -> Vec<Vec<Duration>>) -> usize {
    let mut times = heat();
    for _ in 1..HEATS {
        let chosen = total(&times[choose(&times)]);
        if times.iter().all(|row| total(row) >= chosen) {
            break;
        }
        for (best, time) in times.iter_mut().flatten().zip(heat().concat()) {
            *best = time.min(*best);
        }
    }
    choose(&times)
}

fn total(row: &[Duration]) -> Duration {
    row.iter().sum()
}

/// Of the rows that lose to the first in no column, the one with the least sum.
fn choose(times: &[Vec<Duration>]) -> usize {
    let keeps_up = |&row: &usize| {
        let mut pairs = times[row].iter().zip(&times[0]);
        pairs.all(|(own, library)| *own <= library.mul_f64(NOISE))
    };
    let rows = (0..times.len()).filter(keeps_up);
    let best = rows.min_by_key(|&row| total(&times[row]));
    best.unwrap_or(0)
}

impl Ciphers {
    /// The CPU time that sealing `count` records of `len` bytes takes.
    pub fn time_sealing(self, cipher: Cipher, len: usize, count: usize) -> Duration {
        let (key, mut text) = (self.sample_key(cipher), vec![0; len]);
        let start = thread_cpu_time();
        for _ in 0..count {
            black_box(key.seal(black_box(&NONCE), &AAD, &mut text));
        }
        thread_cpu_time() - start
    }

    /// The CPU time to seal `pool` in pieces of `len` bytes, and to open them again.
    fn time_both_ways(self, cipher: Cipher, len: usize, pool: &mut [u8]) -> [Duration; 2] {
        let (key, mut tags) = (
            self.sample_key(cipher),
            vec![[0; TAG_LEN]; pool.len() / len],
        );
        let start = thread_cpu_time();
        for (text, tag) in pool.chunks_exact_mut(len).zip(&mut tags) {
            *tag = key.seal(black_box(&NONCE), &AAD, text).unwrap_or_default();
        }
        let sealed = thread_cpu_time();
        for (text, tag) in pool.chunks_exact_mut(len).zip(&tags) {
            black_box(key.open(black_box(&NONCE), &AAD, text, tag));
        }
        [sealed - start, thread_cpu_time() - sealed]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(rows: &[[u64; 2]]) -> Vec<Vec<Duration>> {
        let row = |row: &[u64; 2]| row.map(Duration::from_micros).into();
        rows.iter().map(row).collect()
    }

    #[test]
    fn a_path_that_loses_to_the_library_at_anything_is_not_chosen() {
        let choice = |rows| settle(|| times(rows));
        assert_eq!(choice(&[[300, 100], [100, 135]]), 0);
        assert_eq!(choice(&[[300, 100], [100, 135], [200, 102]]), 2);
        assert_eq!(choice(&[[300, 100], [100, 70], [200, 100]]), 1);
        assert_eq!(choice(&[[300, 100], [303, 101]]), 0);
    }

    #[test]
    fn one_disturbance_does_not_cost_a_path_its_place() {
        let mut heats = [[[300, 100], [100, 135]], [[300, 100], [400, 70]]].into_iter();
        assert_eq!(settle(|| times(&heats.next().unwrap())), 1);
    }
}

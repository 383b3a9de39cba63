//! All the hashing of a group of encapsulations, scheduled over the lanes of one permutation.
//!
//! An encapsulation needs 44 permutations, or rarely a few more:
//!
//! ```text
//! H(ek) 9 in a row -> G(m, H) 1 -> noise 7 side by side
//! matrix: 9 streams side by side, 3 in a row each, waiting for nothing
//! ```
//!
//! Each client's chain of H and G takes a lane at once, matrix streams fill the other lanes, and
//! noise comes last. So the matrix hides behind the chain even for a lone client, which takes 11
//! steps on eight lanes and 12 on four. Two clients on eight lanes take 12.
//!
//! The schedule depends only on how many values the matrix streams reject, which is public.

use super::keccak::{self, State};
use super::lanes::{Cpu, N, Sampled};
use super::{EncapsulationInput, KEY_LEN};

/// The noise polynomials: three of y, three of e1, and e2.
const NOISES: usize = 7;
const ENTRIES: usize = 9;

// The rates in bytes.
const SHAKE128: usize = 168;
const SHAKE256: usize = 136;
const SHA3_256: usize = 136;
const SHA3_512: usize = 72;

// The domain bits, with the first bit of padding.
const SHAKE: u8 = 0x1f;
const SHA3: u8 = 0x06;

/// All that hashing yields for one client.
#[derive(Clone, Copy)]
pub struct Hashed {
    /// The transposed matrix, row by row.
    pub matrix: [Sampled; ENTRIES],
    pub noise: [[u8; 128]; NOISES],
    /// The shared secret, and the seed of the noise.
    pub seeds: [[u8; 32]; 2],
}

impl Hashed {
    pub const BLANK: Hashed = Hashed {
        matrix: [Sampled([0; N + 32]); ENTRIES],
        noise: [[0; 128]; NOISES],
        seeds: [[0; 32]; 2],
    };
}

/// What a lane's next permutation is for.
#[derive(Clone, Copy)]
enum Task {
    Idle,
    Key {
        client: usize,
        absorbed: usize,
    },
    Seeds {
        client: usize,
    },
    Matrix {
        client: usize,
        entry: usize,
        count: usize,
    },
    Noise {
        client: usize,
        index: usize,
    },
}

/// Fills `hashed` for each of `requests`, of which there are at most `C::SPONGES`.
#[inline(always)]
pub fn run<C: Cpu>(cpu: C, requests: &[EncapsulationInput<'_>], hashed: &mut [Hashed]) {
    let mut states = [State::ZERO; 8];
    let mut tasks = [Task::Idle; 8];
    for (client, request) in requests.iter().enumerate() {
        states[client].0[..SHA3_256].copy_from_slice(&request.key[..SHA3_256]);
        tasks[client] = Task::Key {
            client,
            absorbed: SHA3_256,
        };
    }
    // The chains are of one length, so clients get their seeds in order.
    let (mut entries, mut noises, mut seeded) = (0, 0, 0);
    let mut unfinished = requests.len() * (ENTRIES + NOISES);
    while unfinished > 0 {
        for lane in 0..C::SPONGES {
            let (state, Task::Idle) = (&mut states[lane], tasks[lane]) else {
                continue;
            };
            if entries < requests.len() * ENTRIES {
                let (client, entry) = (entries / ENTRIES, entries % ENTRIES);
                let rho = requests[client].key.last_chunk().expect("a seed");
                let place = (entry / 3) | ((entry % 3) << 8);
                start::<SHAKE128>(state, rho, place as u64 | (SHAKE as u64) << 16);
                tasks[lane] = Task::Matrix {
                    client,
                    entry,
                    count: 0,
                };
                entries += 1;
            } else if noises < seeded * NOISES {
                let (client, index) = (noises / NOISES, noises % NOISES);
                let seed = &hashed[client].seeds[1];
                start::<SHAKE256>(state, seed, index as u64 | (SHAKE as u64) << 8);
                tasks[lane] = Task::Noise { client, index };
                noises += 1;
            }
        }
        keccak::permute(cpu, &mut states);
        for lane in 0..C::SPONGES {
            let state = &mut states[lane];
            match &mut tasks[lane] {
                Task::Idle => {}
                &mut Task::Key {
                    client,
                    absorbed: KEY_LEN,
                } => {
                    let digest: [u8; 32] = *state.0.first_chunk().expect("a digest");
                    start::<SHA3_512>(state, requests[client].randomness, 0);
                    state.0[32..64].copy_from_slice(&digest);
                    state.0[64] = SHA3;
                    tasks[lane] = Task::Seeds { client };
                }
                Task::Key { client, absorbed } => {
                    *absorbed += absorb(state, &requests[*client].key[*absorbed..]);
                }
                &mut Task::Seeds { client } => {
                    hashed[client]
                        .seeds
                        .as_flattened_mut()
                        .copy_from_slice(&state.0[..64]);
                    (tasks[lane], seeded) = (Task::Idle, seeded + 1);
                }
                Task::Matrix {
                    client,
                    entry,
                    count,
                } => {
                    let (poly, before) = (&mut hashed[*client].matrix[*entry], *count);
                    *count = cpu.enabled_for_public(
                        #[inline(always)]
                        || cpu.sample(state, poly, before),
                    );
                    if *count == N {
                        (tasks[lane], unfinished) = (Task::Idle, unfinished - 1);
                    }
                }
                &mut Task::Noise { client, index } => {
                    hashed[client].noise[index].copy_from_slice(&state.0[..128]);
                    (tasks[lane], unfinished) = (Task::Idle, unfinished - 1);
                }
            }
        }
    }
}

/// Starts a sponge on one block: `seed`, then the bytes of `suffix`, then the last bit of padding.
#[inline(always)]
fn start<const RATE: usize>(state: &mut State, seed: &[u8; 32], suffix: u64) {
    *state = State::ZERO;
    state.0[..32].copy_from_slice(seed);
    state.0[32..40].copy_from_slice(&suffix.to_le_bytes());
    state.0[RATE - 1] = 0x80;
}

/// Absorbs the next block of a key, padded if it is the last, and returns the bytes taken.
#[inline(always)]
fn absorb(state: &mut State, rest: &[u8]) -> usize {
    const LAST: usize = KEY_LEN % SHA3_256;
    if let Some(block) = rest.first_chunk::<SHA3_256>() {
        xor(state, *block);
        return SHA3_256;
    }
    let mut block = [0; SHA3_256];
    block[..LAST].copy_from_slice(rest);
    (block[LAST], block[SHA3_256 - 1]) = (SHA3, 0x80);
    xor(state, block);
    LAST
}

#[inline(always)]
fn xor(state: &mut State, block: [u8; SHA3_256]) {
    for i in 0..SHA3_256 {
        state.0[i] ^= block[i];
    }
}

//! Races each path of the RSA kernel against aws-lc-rs on one thread.
//!
//! `cargo bench -p manyshake-kernels --bench rsa [-- 2048 3072 4096]`
//!
//! The kernel's time includes hashing, padding, blinding and a verification of each signature by
//! aws-lc-rs. Each round runs every contestant, so that all see the same machine noise, and a
//! ratio is the median over the rounds.

#[path = "../tests/rsa/keys.rs"]
mod keys;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    KeyPair, ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256,
};
use fastrand::Rng;
use keys::{F4, Parts, SIZES};
use manyshake_kernels::rounds::{median, median_ratio};
use manyshake_kernels::rsa::{Engine, Key, Operation, Path, PublicKey, Size, Verification};
use manyshake_os::process::thread_cpu_time;
use std::hint::black_box;

const SECONDS_PER_SIZE: f64 = 4.0;
const CALLS_PER_ROUND: usize = 4;
const SITES: usize = 500;
const MESSAGE: &[u8] = &[0x20; 130];

fn main() {
    let paths = Path::detect();
    if paths.is_empty() {
        return println!("This CPU cannot run the RSA kernel.");
    }
    let wanted: Vec<usize> = std::env::args()
        .filter_map(|arg| arg.parse().ok())
        .collect();
    for size in SIZES {
        if wanted.is_empty() || wanted.contains(&(8 * size.bytes())) {
            paths.iter().for_each(|&path| race(path, size));
        }
    }
}

struct Site {
    key: Key,
    public_key: ParsedPublicKey,
}

impl Site {
    /// The first verification with a key prepares it, so that is done here.
    fn new(parts: &Parts, public_key: &[u8], engine: &mut Engine) -> Self {
        let public_key = ParsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key).unwrap();
        let site = Self {
            key: parts.key(),
            public_key,
        };
        sign(engine, &[&site]);
        site
    }
}

fn race(path: Path, size: Size) {
    let mut rng = Rng::with_seed(1);
    let parts: Vec<_> = keys::pairs(&keys::primes(size, 3, &mut rng), F4).collect();
    let library: Vec<_> = parts.iter().map(Parts::library_key).collect();
    let [mut same, mut mixed, mut lone] = [(); 3].map(|()| Engine::new(path, keys::system_random));
    // An engine cannot tell that two `Key`s have equal parts.
    let site = |i: usize| Site::new(&parts[i], library[i].public_key().as_ref(), &mut mixed);
    let sites: Vec<_> = (0..SITES).map(|i| i % parts.len()).map(site).collect();

    let (random, mut output) = (SystemRandom::new(), vec![0; size.bytes()]);
    let mut scalar = || {
        library[0]
            .sign(&RSA_PKCS1_SHA256, &random, MESSAGE, &mut output)
            .unwrap()
    };
    let mut any_site = || &sites[rng.usize(..SITES)];
    let mut contestants: [(&str, usize, &mut dyn FnMut()); 4] = [
        ("aws-lc-rs", 1, &mut scalar),
        ("one key", path.batch(), &mut || {
            sign(&mut same, &vec![&sites[0]; path.batch()])
        }),
        ("many keys", path.batch(), &mut || {
            sign(
                &mut mixed,
                &Vec::from_iter((0..path.batch()).map(|_| any_site())),
            )
        }),
        ("lone signature", 1, &mut || sign(&mut lone, &[&sites[0]])),
    ];
    let mut times = contestants.each_ref().map(|_| Vec::new());
    let end = thread_seconds() + SECONDS_PER_SIZE;
    while thread_seconds() < end {
        for ((_, count, call), times) in contestants.iter_mut().zip(&mut times) {
            times.push(seconds(call) / *count as f64);
        }
    }

    println!("{size:?} on {}, {} rounds", path.name(), times[0].len());
    for ((name, ..), own) in contestants.iter().zip(&times) {
        let (micros, ratio) = (1e6 * median(own), median_ratio(&times[0], own));
        println!("  {name:15}{micros:7.1} µs a signature {ratio:6.2}x");
    }
    let set_up = [(); 25].map(|()| seconds(&mut || drop(black_box(parts[0].key()))));
    println!("  {:15}{:7.1} µs", "Key::new", 1e6 * median(&set_up));
    if let Some((verifier, key)) = path.verifier().zip(PublicKey::new(&sites[0].key)) {
        let (signature, block) = (&output, &keys::encode(MESSAGE, size));
        let all = [&key; 16].map(|key| Verification {
            key,
            signature,
            block,
        });
        let mut by_library = || sites[0].public_key.verify_sig(MESSAGE, signature).unwrap();
        let mut on_lanes = || assert!(verifier.accepts(&all));
        let times = [(); 99].map(|()| {
            [
                seconds(&mut by_library),
                seconds(&mut on_lanes) / all.len() as f64,
            ]
        });
        let [library, own] = [0, 1].map(|i| 1e6 * median(&times.map(|pair| pair[i])));
        println!(
            "  {:15}{own:7.1} µs, and {library:.1} by aws-lc-rs",
            "verification"
        );
    }
}

fn sign(engine: &mut Engine, sites: &[&Site]) {
    let encode = |site: &&Site| keys::encode(MESSAGE, site.key.size());
    let mut blocks: Vec<_> = sites.iter().map(encode).collect();
    let jobs = sites.iter().map(|site| &site.key).zip(&mut blocks);
    let mut operations: Vec<_> = jobs.map(|(key, block)| Operation { key, block }).collect();
    engine.private_operation(&mut operations).unwrap();
    for (site, signature) in sites.iter().zip(&blocks) {
        site.public_key.verify_sig(MESSAGE, signature).unwrap();
    }
}

/// The time for one call. An untimed call first refills the caches after the other contestants.
fn seconds(call: &mut dyn FnMut()) -> f64 {
    call();
    let start = thread_seconds();
    (0..CALLS_PER_ROUND).for_each(|_| call());
    (thread_seconds() - start) / CALLS_PER_ROUND as f64
}

fn thread_seconds() -> f64 {
    thread_cpu_time().as_secs_f64()
}

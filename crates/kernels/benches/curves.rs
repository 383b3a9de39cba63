//! Races each path of the curve and ML-KEM kernels against aws-lc-rs on one thread.
//!
//! `cargo bench -p manyshake-kernels --bench curves`
//!
//! Both sides draw their random bytes and hash their messages inside the timed part. Each round
//! runs every contestant, so that all see the same machine noise, and a ratio is the median over
//! the rounds.

use aws_lc_rs::agreement::{self, PrivateKey, UnparsedPublicKey, X25519};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::kem::{DecapsulationKey, EncapsulationKey, ML_KEM_768};
use aws_lc_rs::rand::{SystemRandom, fill};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use manyshake_kernels::curves::{self, Engine, SigningKey};
use manyshake_kernels::mlkem::{self, EncapsulationInput, InvalidKey, KEY_LEN};
use manyshake_kernels::rounds::{median, median_ratio};
use manyshake_os::process::thread_cpu_time;
use std::hint::black_box;

const ROUNDS: usize = 101;
const OPERATIONS_PER_ROUND: usize = 32;
const BATCHES: [usize; 6] = [1, 2, 4, 8, 16, 32];

/// As long as what a TLS 1.3 server signs.
const MESSAGE: &[u8] = &[0x20; 130];

fn main() {
    println!("Microseconds for an operation, and how many times as fast as aws-lc-rs that is");
    println!(
        "{:26}{:>9}{}",
        "",
        "aws-lc-rs",
        BATCHES
            .map(|size| format!("{:>14}", format!("batch of {size}")))
            .concat()
    );
    for engine in curves::Path::detected().map(Engine::new) {
        race_x25519(&engine);
        race_ecdsa(&engine);
    }
    mlkem::Path::detected().for_each(race_mlkem);
}

fn race_x25519(engine: &Engine) {
    let (path, private) = (engine.path().name(), PrivateKey::generate(&X25519).unwrap());
    let peer = private.compute_public_key().unwrap();
    let [mut secrets, mut outputs, peers] = [[[9; 32]; 32]; 3];
    race(
        &format!("{path} shared secret"),
        || {
            let peer = UnparsedPublicKey::new(&X25519, peer.as_ref());
            agreement::agree(&private, peer, (), |shared| Ok(black_box(shared[0]))).unwrap();
        },
        |size| {
            engine
                .x25519_agree(&secrets[..size], &peers[..size], &mut outputs[..size])
                .unwrap()
        },
    );
    race(
        &format!("{path} key generation"),
        || {
            let private = PrivateKey::generate(&X25519).unwrap();
            black_box(private.compute_public_key().unwrap());
        },
        |size| {
            fill(secrets[..size].as_flattened_mut()).unwrap();
            engine
                .x25519_public_keys(&secrets[..size], &mut outputs[..size])
                .unwrap();
        },
    );
}

fn race_ecdsa(engine: &Engine) {
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let key = SigningKey::new(&[7; 32]).unwrap();
    let (mut requests, mut signatures, mut random) =
        ([(&key, [0; 32]); 32], [[0; 64]; 32], [0; 32]);
    race(
        &format!("{} signature", engine.path().name()),
        || _ = black_box(pair.sign(&SystemRandom::new(), MESSAGE).unwrap()),
        |size| {
            fill(&mut random).unwrap();
            for (_, hash) in &mut requests[..size] {
                hash.copy_from_slice(digest(&SHA256, black_box(MESSAGE)).as_ref());
            }
            engine
                .sign(&requests[..size], &random, &mut signatures[..size])
                .unwrap();
        },
    );
}

/// The keys take turns, so that the branch predictor cannot learn their rejections.
fn race_mlkem(path: mlkem::Path) {
    let generate = |_| {
        let private = DecapsulationKey::generate(&ML_KEM_768).unwrap();
        let public = private.encapsulation_key().unwrap().key_bytes().unwrap();
        public.as_ref().try_into().unwrap()
    };
    let keys: Vec<[u8; KEY_LEN]> = (0..256).map(generate).collect();
    let (mut theirs, mut ours) = (keys.iter().cycle(), keys.iter().cycle());
    let (mut random, mut results) = ([[0; 32]; 32], [const { Err(InvalidKey) }; 32]);
    race(
        &format!("{} encapsulation", path.name()),
        || {
            let key = EncapsulationKey::new(&ML_KEM_768, theirs.next().unwrap()).unwrap();
            black_box(key.encapsulate().unwrap());
        },
        |size| {
            fill(random[..size].as_flattened_mut()).unwrap();
            let requests = random[..size].iter().zip(&mut ours);
            let requests = requests.map(|(randomness, key)| EncapsulationInput { key, randomness });
            path.encapsulate_batch(&Vec::from_iter(requests), &mut results[..size]);
        },
    );
}

fn race(name: &str, mut library: impl FnMut(), mut kernel: impl FnMut(usize)) {
    let (mut theirs, mut ours) = (Vec::new(), BATCHES.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        theirs.push(microseconds(1, &mut library));
        for (times, size) in ours.iter_mut().zip(BATCHES) {
            times.push(microseconds(size, || kernel(size)));
        }
    }
    let cell = |own: Vec<f64>| format!("{:8.2}{:5.1}x", median(&own), median_ratio(&theirs, &own));
    println!(
        "{name:26}{:9.2}{}",
        median(&theirs),
        ours.map(cell).concat()
    );
}

/// For each operation of a call that does `size`. An untimed call first refills the caches.
fn microseconds(size: usize, mut call: impl FnMut()) -> f64 {
    call();
    let start = thread_cpu_time();
    (0..OPERATIONS_PER_ROUND / size).for_each(|_| call());
    1e6 * (thread_cpu_time() - start).as_secs_f64() / OPERATIONS_PER_ROUND as f64
}

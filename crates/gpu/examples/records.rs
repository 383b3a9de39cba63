//! Times the round trip of 16 KiB records to the first GPU, beside sealing them on the CPU.
//!
//! `records [SECONDS]`, where that is the time for one row. The trip is from pinned memory to
//! pinned memory and runs no kernel, so a cipher on the GPU can only take longer.

use fastrand::Rng;
use manyshake_gpu::{Device, Error, RoundTrip};
use manyshake_kernels::gcm::{Key, Path};
use std::hint::black_box;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(30);
const RECORD_LEN: usize = 16 << 10;
const BATCHES: [usize; 4] = [1, 8, 64, 512];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let seconds = std::env::args().nth(1).unwrap_or("0.5".into());
    let row_time = Duration::try_from_secs_f64(seconds.parse()?)?;
    let path = *Path::detect()
        .first()
        .ok_or("this CPU has no AES-GCM kernel")?;
    let key = Key::new(path, &[1; 16]).ok_or("a key has 16 bytes")?;
    let device = &Device::all(TIMEOUT).map_err(|why| why.to_string())?[0];
    println!("{device}, and AES-128-GCM on one core by {}", path.name());
    println!("records  µs to the GPU and back  µs to seal on the CPU   ratio");
    for count in BATCHES {
        let (trip, seal) = medians(device, &key, count, row_time)?;
        println!("{count:7}{trip:24.2}{seal:23.2}{:8.2}", trip / seal);
    }
    println!("ok: every record came back unchanged");
    Ok(())
}

/// The microseconds for `count` records, by each way. The two take turns.
fn medians(device: &Device, key: &Key, count: usize, time: Duration) -> Result<(f64, f64), Error> {
    let (mut records, mut rng) = (vec![0; count * RECORD_LEN], Rng::with_seed(1));
    let mut trip = RoundTrip::open(device, records.len())?;
    let (end, mut trips, mut seals) = (Instant::now() + time, Vec::new(), Vec::new());
    while trips.is_empty() || Instant::now() < end {
        rng.fill(&mut records);
        let start = Instant::now();
        for record in records.chunks_mut(RECORD_LEN) {
            black_box(key.seal(&[0; 12], &[0; 5], record));
        }
        seals.push(start.elapsed());

        trip.input()?.copy_from_slice(&records);
        let start = Instant::now();
        let returned = trip.run(TIMEOUT)?;
        trips.push(start.elapsed());
        if returned != records {
            return Err(Error::WrongResult);
        }
    }
    let median = |mut times: Vec<Duration>| {
        let middle = times.len() / 2;
        1e6 * times.select_nth_unstable(middle).1.as_secs_f64()
    };
    Ok((median(trips), median(seals)))
}

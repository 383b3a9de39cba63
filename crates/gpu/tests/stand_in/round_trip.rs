//! The trip that `examples/records.rs` times.

use crate::support::{DRIVER, TIMEOUT, own_device};
use manyshake_gpu::RoundTrip;

#[test]
fn records_reach_the_device_and_come_back() {
    let (device, mut record) = (own_device(), vec![0; 16 << 10]);
    let mut trip = RoundTrip::open(&device, record.len()).unwrap();
    for seed in 0..2 {
        fastrand::Rng::with_seed(seed).fill(&mut record);
        trip.input().unwrap().copy_from_slice(&record);
        assert_eq!(trip.run(TIMEOUT).unwrap(), record);
        let memory = DRIVER.memory(device.ordinal);
        let copies = memory.iter().filter(|bytes| bytes.starts_with(&record));
        assert_eq!(copies.count(), 2, "one pinned, and one on the device");
    }
}

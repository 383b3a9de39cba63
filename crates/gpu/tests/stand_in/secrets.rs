//! What the kernels and the host code do with secrets.

use crate::keys::SIZES;
use crate::support::{DRIVER, TIMEOUT, TestKey, is_wiped, keys_of, own_device, wait_until};
use cuda_stand_in::DeviceFault;
use manyshake_gpu::{Device, Error, GpuEngine, Variant};
use manyshake_kernels::rsa::Size;
use std::collections::HashSet;
use std::time::Duration;

/// The allocations that hold the key's first prime.
fn holders(device: &Device, key: &TestKey) -> Vec<Vec<u8>> {
    let prime: Vec<u8> = key.parts.p.iter().rev().copied().collect();
    let mut memory = DRIVER.memory(device.ordinal);
    memory.retain(|bytes| bytes.windows(prime.len()).any(|window| window == prime));
    memory
}

#[test]
fn no_branch_or_address_depends_on_the_key_the_block_or_the_blinding() {
    let device = own_device();
    let mut engine = GpuEngine::open(&device).unwrap();
    for (size, variant) in SIZES.into_iter().flat_map(|s| Variant::ALL.map(|v| (s, v))) {
        let [first, swapped, other_exponent, _] = keys_of(size);
        let mut trace = |operation| {
            engine.run(variant, vec![operation], TIMEOUT).unwrap();
            DRIVER.launches(device.ordinal).pop().unwrap().trace
        };
        let usual = trace(first.test_vector(b"a message").operation);
        assert_eq!(trace(swapped.operation(vec![0; size.bytes()])), usual);
        // The public exponent does steer branches, and the trace shows it.
        assert_ne!(
            trace(other_exponent.test_vector(b"a message").operation),
            usual
        );
    }
}

#[test]
fn a_key_is_on_the_device_only_during_its_batch_and_no_blinding_repeats() {
    const JOBS: usize = 2;
    let (device, key) = (own_device(), &keys_of(Size::Rsa2048)[0]);
    let mut engine = GpuEngine::open(&device).unwrap();
    let prime: Vec<u8> = key.parts.p.iter().rev().copied().collect();
    let mut blinding_values = HashSet::new();
    for _ in 0..2 {
        DRIVER.inject(device.ordinal, DeviceFault::Hang);
        engine
            .launch(
                0,
                Variant::Latency,
                vec![key.test_vector(b"").operation; JOBS],
            )
            .unwrap();
        // The pinned buffer and the device's.
        wait_until(|| holders(&device, key).len() == 2);
        let batch = holders(&device, key).remove(0);
        let keys_start = batch
            .windows(prime.len())
            .position(|window| window == prime);
        let values = batch[..keys_start.unwrap()]
            .rchunks(prime.len())
            .take(2 * JOBS);
        blinding_values.extend(values.map(<[u8]>::to_vec));

        DRIVER.repair(device.ordinal);
        wait_until(|| engine.collect(0).unwrap().is_some());
        assert!(is_wiped(&device));
    }
    assert_eq!(blinding_values.len(), 2 * 2 * JOBS);
}

#[test]
fn closing_a_hung_device_wipes_the_host_at_once_and_the_device_when_it_can() {
    let (device, key) = (own_device(), &keys_of(Size::Rsa2048)[0]);
    DRIVER.inject(device.ordinal, DeviceFault::Hang);
    let (hung, has_hung) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut engine = GpuEngine::open(&device).unwrap();
            let batch = vec![key.test_vector(b"").operation];
            let result = engine.run(Variant::Latency, batch, Duration::from_millis(10));
            wait_until(|| holders(&device, key).len() == 2);
            hung.send(result.map(drop)).unwrap();
        });
        let result = has_hung.recv_timeout(TIMEOUT);
        wait_until(|| holders(&device, key).len() == 1);
        DRIVER.repair(device.ordinal);
        assert_eq!(result, Ok(Err(Error::Hang)));
    });
    assert!(is_wiped(&device));
}

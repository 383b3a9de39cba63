//! A GPU's thread: gathering, faults and recovery.

use crate::support::{DEVICES, DRIVER, TIMEOUT, is_wiped, keys_of, own_device, wait_until};
use cuda_stand_in::DeviceFault;
use manyshake_gpu::{Device, Error, GpuService, TestVector};
use manyshake_kernels::rsa::Size;
use std::sync::Arc;
use std::time::Duration;

const SIZE: Size = Size::Rsa2048;

fn start(device: &Device) -> (Arc<GpuService>, Result<(), Error>) {
    let vectors = vec![keys_of(SIZE)[0].test_vector(b"self-test")];
    let (service, outcome) = GpuService::start(device.clone(), vectors).unwrap();
    (Arc::new(service), outcome())
}

/// Hands over each vector as a submission of its own, and checks the answers.
fn sign(service: &Arc<GpuService>, vectors: &[TestVector]) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    let send = |vector: &TestVector| service.sign(vec![vector.operation.clone()]);
    let answers: Vec<_> = vectors.iter().map(send).collect();
    runtime.unwrap().block_on(async {
        for (answer, vector) in answers.into_iter().zip(vectors) {
            if *answer.await?.0[0].block != vector.signature {
                return Err(Error::WrongResult);
            }
        }
        Ok(())
    })
}

#[test]
fn submissions_are_gathered_into_batches_and_each_gets_its_own_answer() {
    let device = own_device();
    let (service, outcome) = start(&device);
    outcome.unwrap();
    let keys = keys_of(SIZE).iter().cycle();
    let vectors: Vec<_> = keys
        .zip(0..24)
        .map(|(key, i)| key.test_vector(&[i]))
        .collect();
    let before = DRIVER.launches(device.ordinal).len();
    sign(&service, &vectors).unwrap();
    let batches = DRIVER.launches(device.ordinal).len() - before;
    let peak_batch = service.peak_batch(SIZE).unwrap();
    assert!(batches <= vectors.len().div_ceil(peak_batch) + manyshake_gpu::STREAMS);
    assert!(is_wiped(&device));
    wait_until(|| {
        service
            .estimate(SIZE)
            .is_some_and(|gpu| gpu.wait == gpu.unloaded)
    });

    let unmeasured = keys_of(Size::Rsa3072)[0].test_vector(b"");
    assert_eq!(sign(&service, &[unmeasured]), Err(Error::OutOfService));
}

#[test]
fn a_device_that_fails_its_self_test_takes_no_work_until_it_passes() {
    let device = own_device();
    DRIVER.inject(device.ordinal, DeviceFault::WrongResult);
    let (service, outcome) = start(&device);
    assert_eq!(outcome, Err(Error::WrongResult));
    let vectors = [keys_of(SIZE)[1].test_vector(b"")];
    assert_eq!(sign(&service, &vectors), Err(Error::OutOfService));
    DRIVER.repair(device.ordinal);
    wait_until(|| service.estimate(SIZE).is_some());
    sign(&service, &vectors).unwrap();
}

#[test]
fn a_hang_in_the_self_test_is_reported_before_it_ends() {
    let device = own_device();
    DRIVER.inject(device.ordinal, DeviceFault::Hang);
    assert_eq!(start(&device).1, Err(Error::Hang));
    DRIVER.repair(device.ordinal);
}

#[test]
fn a_broken_device_neither_hides_the_others_nor_holds_the_caller_for_ever() {
    let broken = own_device().ordinal;
    DRIVER.inject(broken, DeviceFault::Lost);
    let listed = Device::all(TIMEOUT).unwrap();
    let ordinals = listed.iter().map(|device| device.ordinal);
    assert!(ordinals.eq((0..DEVICES).filter(|&ordinal| ordinal != broken)));

    DRIVER.inject(broken, DeviceFault::StuckCall);
    let listed = Device::all(Duration::from_millis(10));
    DRIVER.repair(broken);
    assert_eq!(listed.map(drop), Err(Error::Stuck));
}

fn fails_and_recovers(fault: DeviceFault, expected: Error) {
    let device = own_device();
    let (service, outcome) = start(&device);
    outcome.unwrap();
    let vectors = [keys_of(SIZE)[1].test_vector(b"")];
    DRIVER.inject(device.ordinal, fault);
    assert_eq!(sign(&service, &vectors), Err(expected));
    if fault == DeviceFault::WrongResult {
        service.take_out_of_service(expected);
    }
    wait_until(|| service.estimate(SIZE).is_none());
    DRIVER.repair(device.ordinal);
    wait_until(|| service.estimate(SIZE).is_some());
    sign(&service, &vectors).unwrap();
}

#[test]
fn it_recovers_from_a_wrong_result() {
    fails_and_recovers(DeviceFault::WrongResult, Error::WrongResult);
}

#[test]
fn it_recovers_from_a_driver_error() {
    fails_and_recovers(DeviceFault::DriverError, Error::OutOfService);
}

#[test]
fn it_recovers_from_a_hang() {
    fails_and_recovers(DeviceFault::Hang, Error::OutOfService);
}

#[test]
fn it_recovers_from_a_call_that_does_not_return() {
    fails_and_recovers(DeviceFault::StuckCall, Error::Hang);
}

#[test]
fn dropping_the_service_lets_go_of_its_keys() {
    let key = crate::support::TestKey::new(keys_of(SIZE)[0].parts.clone());
    let (service, outcome) = GpuService::start(own_device(), vec![key.test_vector(b"")]).unwrap();
    outcome().unwrap();
    assert!(Arc::strong_count(&key.key) > 1);
    drop(service);
    wait_until(|| Arc::strong_count(&key.key) == 1);
}

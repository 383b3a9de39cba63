//! A GPU's thread: gathering, faults and recovery.

use crate::support::{DEVICES, DRIVER, PATIENCE, is_wiped, keys_of, own_device, wait_until};
use cuda_stand_in::Fault;
use manyshake_gpu::{Device, Error, Probe, Service};
use manyshake_kernels::rsa::Size;
use std::sync::Arc;
use std::time::Duration;

const SIZE: Size = Size::Rsa2048;

fn start(device: &Device) -> (Arc<Service>, Result<(), Error>) {
    let probes = vec![keys_of(SIZE)[0].probe(b"self-test")];
    let (service, outcome) = Service::start(device.clone(), probes).unwrap();
    (Arc::new(service), outcome())
}

/// Hands over each probe as a parcel of its own, and checks the answers.
fn sign(service: &Arc<Service>, probes: &[Probe]) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    let send = |probe: &Probe| service.sign(vec![probe.operation.clone()]);
    let answers: Vec<_> = probes.iter().map(send).collect();
    runtime.unwrap().block_on(async {
        for (answer, probe) in answers.into_iter().zip(probes) {
            if *answer.await?.0[0].block != probe.signature {
                return Err(Error::WrongResult);
            }
        }
        Ok(())
    })
}

#[test]
fn parcels_are_gathered_into_batches_and_each_gets_its_own_answer() {
    let device = own_device();
    let (service, outcome) = start(&device);
    outcome.unwrap();
    let keys = keys_of(SIZE).iter().cycle();
    let probes: Vec<_> = keys.zip(0..24).map(|(key, i)| key.probe(&[i])).collect();
    let before = DRIVER.launches(device.ordinal).len();
    sign(&service, &probes).unwrap();
    let batches = DRIVER.launches(device.ordinal).len() - before;
    let peak_batch = service.peak_batch(SIZE).unwrap();
    assert!(batches <= probes.len().div_ceil(peak_batch) + manyshake_gpu::STREAMS);
    assert!(is_wiped(&device));
    wait_until(|| {
        service
            .estimate(SIZE)
            .is_some_and(|gpu| gpu.wait == gpu.unloaded)
    });

    let unmeasured = keys_of(Size::Rsa3072)[0].probe(b"");
    assert_eq!(sign(&service, &[unmeasured]), Err(Error::OutOfService));
}

#[test]
fn a_device_that_fails_its_self_test_takes_no_work_until_it_passes() {
    let device = own_device();
    DRIVER.inject(device.ordinal, Fault::WrongResult);
    let (service, outcome) = start(&device);
    assert_eq!(outcome, Err(Error::WrongResult));
    let probes = [keys_of(SIZE)[1].probe(b"")];
    assert_eq!(sign(&service, &probes), Err(Error::OutOfService));
    DRIVER.repair(device.ordinal);
    wait_until(|| service.estimate(SIZE).is_some());
    sign(&service, &probes).unwrap();
}

#[test]
fn a_hang_in_the_self_test_is_reported_before_it_ends() {
    let device = own_device();
    DRIVER.inject(device.ordinal, Fault::Hang);
    assert_eq!(start(&device).1, Err(Error::Hang));
    DRIVER.repair(device.ordinal);
}

#[test]
fn a_broken_device_neither_hides_the_others_nor_holds_the_caller_for_ever() {
    let broken = own_device().ordinal;
    DRIVER.inject(broken, Fault::Lost);
    let listed = Device::all(PATIENCE).unwrap();
    let ordinals = listed.iter().map(|device| device.ordinal);
    assert!(ordinals.eq((0..DEVICES).filter(|&ordinal| ordinal != broken)));

    DRIVER.inject(broken, Fault::StuckCall);
    let listed = Device::all(Duration::from_millis(10));
    DRIVER.repair(broken);
    assert_eq!(listed.map(drop), Err(Error::Stuck));
}

fn fails_and_recovers(fault: Fault, expected: Error) {
    let device = own_device();
    let (service, outcome) = start(&device);
    outcome.unwrap();
    let probes = [keys_of(SIZE)[1].probe(b"")];
    DRIVER.inject(device.ordinal, fault);
    assert_eq!(sign(&service, &probes), Err(expected));
    if fault == Fault::WrongResult {
        service.take_out_of_service(expected);
    }
    wait_until(|| service.estimate(SIZE).is_none());
    DRIVER.repair(device.ordinal);
    wait_until(|| service.estimate(SIZE).is_some());
    sign(&service, &probes).unwrap();
}

#[test]
fn it_recovers_from_a_wrong_result() {
    fails_and_recovers(Fault::WrongResult, Error::WrongResult);
}

#[test]
fn it_recovers_from_a_driver_error() {
    fails_and_recovers(Fault::DriverError, Error::OutOfService);
}

#[test]
fn it_recovers_from_a_hang() {
    fails_and_recovers(Fault::Hang, Error::OutOfService);
}

#[test]
fn it_recovers_from_a_call_that_does_not_return() {
    fails_and_recovers(Fault::StuckCall, Error::Hang);
}

#[test]
fn dropping_the_service_lets_go_of_its_keys() {
    let key = crate::support::TestKey::new(keys_of(SIZE)[0].parts.clone());
    let (service, outcome) = Service::start(own_device(), vec![key.probe(b"")]).unwrap();
    outcome().unwrap();
    assert!(Arc::strong_count(&key.key) > 1);
    drop(service);
    wait_until(|| Arc::strong_count(&key.key) == 1);
}

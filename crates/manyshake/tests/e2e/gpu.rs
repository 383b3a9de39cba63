//! The `gpu` provider, under a stand-in driver that interprets the shipped PTX.

use crate::signing::crowd;
use crate::support::*;
use cuda_stand_in::{DeviceFault, StandIn};
use rustls::SignatureScheme::*;
use rustls::version::{TLS12, TLS13};
use serde_json::Value;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

const BY_GPU: &str = "signatures_total provider=gpu";
const FAULTS: &str = "provider_faults_total provider=gpu";
const ALONE: [&str; 2] = ["--provider", "gpu"];
const TURNED_ON: &str = "providers.gpu = true";

fn driver(devices: usize) -> StandIn {
    StandIn::new(std::env::temp_dir(), devices)
}

fn under(driver: &StandIn, setup: Setup) -> Setup {
    setup.after(&format!(
        "export LD_LIBRARY_PATH='{}'",
        driver.folder().display()
    ))
}

fn rsa(driver: &StandIn, backend: &Backend) -> Setup {
    under(driver, Setup::proxy(backend).key(Key::Rsa2048))
}

fn serve_crowd(server: &Server, count: usize) {
    for client in crowd(server, &vec!["localhost"; count], |_| ()) {
        client.handshake().unwrap().assert_echoes(b"hello");
    }
}

fn wait_until_a_gpu_signs(server: &Server, crowd_size: usize) {
    let before = server.metric(BY_GPU);
    wait_until("a GPU signs", || {
        serve_crowd(server, crowd_size);
        server.metric(BY_GPU) > before
    });
}

#[test]
fn it_signs_alone_with_every_size_and_padding_and_keeps_no_key() {
    let (driver, backend) = (driver(1), Backend::echo());
    let keys = [Key::Rsa2048, Key::SecondRsa2048, Key::Rsa3072, Key::Rsa4096];
    let names = ["a.test", "b.test", "c.test", "d.test"];
    let mut setup = Setup::new().args(["--cert", "certs", "--to", backend.url(), "--workers", "2"]);
    for (name, key) in names.into_iter().zip(keys) {
        setup = setup.cert(&format!("certs/{name}.pem"), key, &[name]);
    }
    let server = under(&driver, setup).args(ALONE).start();
    let launched_at_start = driver.launches(0).len();

    let clients = crowd(&server, &names.repeat(3), |_| ());
    for (client, key) in clients.into_iter().zip(keys.repeat(3)) {
        assert!(client.handshake().unwrap().was_shown(key));
    }
    for (version, scheme) in [(&TLS13, RSA_PSS_SHA512), (&TLS12, RSA_PKCS1_SHA384)] {
        let mut client = Tls::scheme(version, scheme).name("a.test").connect(&server);
        client.assert_echoes(b"hello");
    }
    assert_eq!(server.metric("signatures_total"), 14);
    assert_eq!(server.metric(BY_GPU), 14);
    assert_eq!(server.metric(FAULTS), 0);
    let batches = server.metric("signature_batches_total provider=gpu");
    assert_eq!(
        batches as usize,
        driver.launches(0).len() - launched_at_start
    );
    assert!(batches < 14);
    assert!(
        driver
            .memory(0)
            .iter()
            .all(|bytes| *bytes == vec![0; bytes.len()])
    );
}

fn no_handshake_fails(fault: DeviceFault, logged: &str) {
    let (driver, backend) = (driver(1), Backend::echo());
    let setup = rsa(&driver, &backend).config("timeouts.handshake = '10m'");
    let server = setup.args(ALONE).args(["--workers", "2"]).start();
    serve_crowd(&server, 2);

    driver.inject(0, fault);
    wait_until("the fault is noticed", || {
        serve_crowd(&server, 6);
        server.metric(FAULTS) > 0
    });
    assert_contains(&server.log(), "is out of service");
    assert_contains(&server.log(), logged);
    let by_gpu = server.metric(BY_GPU);
    serve_crowd(&server, 6);
    assert_eq!(server.metric(BY_GPU), by_gpu);

    driver.repair(0);
    wait_until_a_gpu_signs(&server, 1);
    assert_contains(&server.log(), "is back in service");
    assert_eq!(server.metric("handshake_failures_total"), 0);
}

#[test]
fn no_handshake_fails_after_a_wrong_result() {
    no_handshake_fails(DeviceFault::WrongResult, "wrong signature");
}

#[test]
fn no_handshake_fails_after_a_driver_error() {
    no_handshake_fails(DeviceFault::DriverError, "CUDA_ERROR_LAUNCH_FAILED");
}

#[test]
fn no_handshake_fails_after_a_hang() {
    no_handshake_fails(DeviceFault::Hang, "did not answer in time");
}

#[test]
fn no_handshake_fails_when_a_call_to_the_driver_never_returns() {
    no_handshake_fails(DeviceFault::StuckCall, "did not answer in time");
}

#[test]
fn a_hung_gpu_does_not_keep_the_server_from_stopping() {
    let (driver, backend) = (driver(1), Backend::echo());
    let setup = rsa(&driver, &backend).config("timeouts.handshake = '10m'");
    let server = setup.args(ALONE).start();
    driver.inject(0, DeviceFault::Hang);
    serve_crowd(&server, 1);
    server.signal("TERM");
    server.wait().succeeds();
}

#[test]
fn a_second_gpu_signs_while_the_first_is_out_of_service() {
    let (driver, backend) = (driver(2), Backend::echo());
    driver.inject(0, DeviceFault::WrongResult);
    let server = rsa(&driver, &backend).args(ALONE).start();
    assert_contains(
        &server.log(),
        "GPU 0: Stand-in (not a GPU): it made a wrong",
    );
    serve_crowd(&server, 4);
    assert_eq!((server.metric(BY_GPU), server.metric(FAULTS)), (4, 0));
}

#[test]
fn auto_leaves_the_gpu_alone_unless_it_is_turned_on_for_the_key() {
    let (driver, backend) = (driver(1), Backend::echo());
    for config in ["", "providers.gpu = { rsa4096 = true }"] {
        let server = rsa(&driver, &backend).config(config).start();
        serve_crowd(&server, 2);
        assert!(driver.memory(0).is_empty());
    }
}

#[test]
fn once_turned_on_it_takes_a_crowd_but_not_a_lone_client() {
    let (driver, backend) = (driver(1), Backend::echo());
    let config = format!("{TURNED_ON}\ntimeouts.handshake = '10m'");
    let server = rsa(&driver, &backend).config(config).start();
    serve_crowd(&server, 1);
    assert_eq!(server.metric(BY_GPU), 0);
    wait_until_a_gpu_signs(&server, 400);

    // A crowd's signatures are checked on lanes, where the CPU has them.
    driver.inject(0, DeviceFault::WrongResult);
    wait_until("the fault is noticed", || {
        serve_crowd(&server, 400);
        server.metric(FAULTS) > 0
    });
    assert_eq!(server.metric("handshake_failures_total"), 0);
}

#[test]
fn named_it_fails_to_start_without_a_working_gpu_but_turned_on_it_only_warns() {
    let (absent, broken, backend) = (driver(0), driver(1), Backend::echo());
    broken.inject(0, DeviceFault::WrongResult);
    for (driver, why) in [(&absent, "finds no GPU"), (&broken, "wrong signature")] {
        let named = rsa(driver, &backend).args(ALONE).run("serve");
        named.fails(1, &["cannot use provider gpu", why]);
        let server = rsa(driver, &backend).config(TURNED_ON).start();
        assert_contains(&server.log(), why);
        serve_crowd(&server, 1);
    }
    let ecdsa = under(&broken, Setup::proxy(&backend)).args(ALONE);
    ecdsa.run("serve").fails(1, &["gpu", "only with RSA"]);
}

#[test]
fn providers_lists_the_devices_or_why_there_is_none() {
    let row = |driver: &StandIn| {
        let json = under(driver, Setup::new())
            .args(["--json"])
            .run("providers");
        let rows: Vec<Value> = serde_json::from_str(&json.succeeds()).unwrap();
        rows.into_iter().find(|row| row["name"] == "gpu").unwrap()
    };
    let none = row(&driver(0));
    assert_eq!(none["usable"], false);
    assert_eq!(none["reason"], "NVIDIA's driver finds no GPU");

    let two = driver(2);
    two.inject(1, DeviceFault::WrongResult);
    let devices = &row(&two)["devices"];
    assert_eq!(devices[0]["name"], "GPU 0: Stand-in (not a GPU)");
    assert_eq!(
        [&devices[0]["usable"], &devices[1]["usable"]],
        [true, false]
    );
}

#[test]
fn speed_times_it_only_when_it_is_usable() {
    for devices in [0, 1] {
        let driver = driver(devices);
        let setup = under(&driver, Setup::new()).args(["rsa2048", "--seconds", "0.01", "--json"]);
        let rows: Vec<Value> = serde_json::from_str(&setup.run("speed").succeeds()).unwrap();
        let is_timed =
            |row: &&Value| row["provider"] == "gpu" && row["per_second"].as_f64() > Some(0.0);
        assert_eq!(rows.iter().filter(is_timed).count(), devices);
    }
}

#[test]
fn the_descriptors_of_the_driver_are_not_promised_to_clients() {
    let (driver, backend) = (driver(1), Backend::echo());
    let setup = rsa(&driver, &backend).config(TURNED_ON);
    let limit = 40 + StandIn::DESCRIPTORS;
    let server = setup.after(&format!("ulimit -n {limit}")).start();
    let open = |_| Tls::new().over(dial(server.address));
    let clients: Vec<_> = (0..limit).map(open).collect();
    std::thread::scope(|scope| {
        for client in clients {
            scope.spawn(|| client.handshake().unwrap().assert_echoes(b"hello"));
        }
    });
}

#[test]
fn it_signs_and_recovers_after_the_drop_to_another_user() {
    let (driver, backend) = (driver(1), Backend::echo());
    std::fs::set_permissions(driver.folder(), Permissions::from_mode(0o777)).unwrap();
    let setup = rsa(&driver, &backend).args(ALONE).config("user = 'nobody'");
    if !machine::is_root() {
        return setup
            .args(["--listen", "127.0.0.1:0"])
            .run("serve")
            .fails(1, &["nobody"]);
    }
    let server = setup.start();
    for thread in std::fs::read_dir(server.proc_path("task")).unwrap() {
        let status = format!("task/{}/status", thread.unwrap().file_name().display());
        assert!(!server.proc_line(&status, "Uid:").contains(&"0".into()));
    }
    wait_until_a_gpu_signs(&server, 1);
    driver.inject(0, DeviceFault::DriverError);
    serve_crowd(&server, 1);
    driver.repair(0);
    assert_eq!(server.metric(FAULTS), 1);
    wait_until_a_gpu_signs(&server, 1);
}

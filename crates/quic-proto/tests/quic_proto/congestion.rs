//! CUBIC and BBR fill long and lossy paths, and share them.

use crate::bottleneck::Bottleneck;
use crate::echo::{Echo, run};
use crate::network::PathConditions;
use crate::simulation::{Simulation, Trust};
use manyshake_budget::{Budget, Permit, Pressure, set_pressure};
use manyshake_quic_proto::CongestionControl::{Bbr, Cubic};
use quinn_proto::TransportConfig;
use std::time::Duration;

#[test]
fn a_download_fills_a_gigabit_at_100_ms() {
    for control in [Cubic, Bbr] {
        let mut link = Bottleneck::new(1000, 100, 100).with(control);
        link.run(2.5);
        let outcome = link.run(1.0);
        println!("{control:?}: {outcome:?}");
        // Headers and tags take 2 %.
        assert!(outcome.shares[0] > 0.95, "{control:?}: {outcome:?}");
    }
}

#[test]
fn the_send_buffer_grows_only_out_of_the_budget_and_is_given_back() {
    let first_size = f64::from(4 << 20) / (125e6 * 0.1);
    set_pressure(Pressure::High);
    let mut link = Bottleneck::new(1000, 100, 100).with(Bbr);
    link.run(1.3);
    assert!((0.9..1.1).contains(&(link.run(0.3).shares[0] / first_size)));

    set_pressure(Pressure::Normal);
    Budget::new(200 << 20).install();
    let is_all_free = || Permit::default().try_grow(100 << 20);
    link.run(0.1);
    assert!(!is_all_free());
    let client = &mut link.flows[0].client;
    (client.server.streams()).reset(manyshake_quic_proto::StreamId(0), 0);
    client.wait(Duration::from_secs(1));
    assert!(is_all_free());
}

#[test]
fn bbr_fetches_3_mb_at_50_ms_and_2_percent_loss_in_about_a_second() {
    let path = PathConditions {
        delay: Duration::from_millis(25),
        rate: 25e6,
        loss: 0.02,
        ..PathConditions::default()
    };
    let trust = Trust::new(0);
    let fetch = |seed, control| {
        let mut transport = TransportConfig::default();
        transport.stream_receive_window((6u32 << 20).into());
        transport.initial_rtt(Duration::from_millis(100));
        let mut sim = Simulation::new(seed, &trust, path.clone(), transport);
        sim.congestion_control = control;
        run(&mut sim, vec![Echo::new(3000, None)], 1000, |_| ())
    };
    let mut times: Vec<_> = (0..9).map(|seed| fetch(seed, Bbr)).collect();
    times.sort();
    println!("{times:?}");
    assert!(times[4] < Duration::from_millis(1100), "{times:?}");
    assert!(fetch(0, Cubic) > 4 * times[4]);
}

#[test]
fn bbr_fills_a_path_and_keeps_a_deep_queue_short() {
    let mut link = Bottleneck::new(10, 40, 400).with(Bbr);
    link.run(3.0);
    let outcome = link.run(12.0);
    println!("{outcome:?}");
    assert!(
        outcome.shares[0] > 0.9 && outcome.overflow == 0.0,
        "{outcome:?}"
    );
    assert!(outcome.mean_wait < link.rtt / 2, "{outcome:?}");
}

#[test]
fn bbr_loses_little_at_a_shallow_queue() {
    let mut link = Bottleneck::new(20, 80, 15).with(Bbr);
    link.run(3.0);
    let outcome = link.run(12.0);
    println!("{outcome:?}");
    assert!(
        outcome.shares[0] > 0.8 && outcome.overflow < 0.02,
        "{outcome:?}"
    );
}

#[test]
fn bbr_follows_the_path_up_and_down() {
    let mut link = Bottleneck::new(4, 30, 100).with(Bbr);
    link.run(3.0);
    for factor in [10.0, 0.1] {
        link.rate *= factor;
        link.run(8.0);
        let outcome = link.run(3.0);
        println!("{outcome:?}");
        assert!(
            outcome.shares[0] > 0.85 && outcome.overflow < 0.02,
            "{factor}: {outcome:?}"
        );
    }
}

#[test]
fn bbr_shares_a_link_with_cubic_and_with_itself() {
    // The queue holds half a round trip, one, and four.
    for queue in [20, 40, 160] {
        for pair in [[Cubic, Bbr], [Bbr, Cubic], [Bbr, Bbr]] {
            let mut link = Bottleneck::new(20, 40, queue).with(pair[0]);
            link.run(2.0);
            link = link.with(pair[1]);
            link.run(10.0);
            let outcome = link.run(20.0);
            let context = format!("{pair:?} at {queue} ms: {outcome:?}");
            println!("{context}");
            assert!(outcome.shares.iter().all(|&it| it > 0.2), "{context}");
            assert!(outcome.shares.iter().sum::<f64>() > 0.9, "{context}");
            assert!(outcome.overflow < 0.02, "{context}");
        }
    }
}

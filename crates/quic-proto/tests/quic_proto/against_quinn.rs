//! quinn-proto gets the same bytes back whatever the network does, and gets them at its speed.

use crate::echo::{Echo, run};
use crate::network::{EcnMode, PathConditions};
use crate::simulation::{Simulation, Trust};
use manyshake_quic_proto::CongestionControl::{Bbr, Cubic};
use quinn_proto::TransportConfig;
use std::time::Duration;

/// CI runs a few seeds. `SEEDS=100..5000` runs those.
fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("SEEDS").unwrap_or("0..24".into());
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

fn simulation(path: PathConditions) -> Simulation {
    let mut transport = TransportConfig::default();
    transport.stream_receive_window((16u32 << 20).into());
    Simulation::new(1, &Trust::new(0), path, transport)
}

/// The share of the path's rate at which `kilobytes` come.
fn download(sim: &mut Simulation, kilobytes: usize) -> f64 {
    let took = run(sim, vec![Echo::new(kilobytes, None)], 1000, |_| ());
    1000.0 * kilobytes as f64 / took.as_secs_f64() / sim.path.rate
}

fn datagram_len(sim: &mut Simulation) -> u64 {
    download(sim, 600);
    download(sim, 600);
    let before = sim.client.stats().udp_rx;
    download(sim, 200);
    let after = sim.client.stats().udp_rx;
    (after.bytes - before.bytes) / (after.datagrams - before.datagrams)
}

#[test]
fn streams_come_back_whole_through_any_conditions() {
    for seed in seeds() {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut share = || [0.0, 0.02, 0.05, 0.2][random.usize(..4)];
        let path = PathConditions {
            loss: share(),
            reordering: share(),
            duplication: share(),
            delay: Duration::from_millis([0, 5, 100][random.usize(..3)]),
            mtu: [1200, 1400, 1472, 9000][random.usize(..4)],
            ecn: [EcnMode::Kept, EcnMode::Used, EcnMode::Erased][random.usize(..3)],
            ..PathConditions::default()
        };
        println!("seed {seed}: {path:?}");
        let mut transport = TransportConfig::default();
        transport.stream_receive_window([3000u32, 1 << 20][random.usize(..2)].into());
        transport.receive_window([5000u32, 1 << 20][random.usize(..2)].into());
        // So that a move is noticed even while the client has nothing to say.
        transport.keep_alive_interval(Some(Duration::from_secs(1)));
        let trust = Trust::new([0, 500][random.usize(..2)]);
        let mut sim = Simulation::new(seed, &trust, path, transport);
        sim.wants_retry = random.bool();
        sim.congestion_control = [Cubic, Bbr][seed as usize % 2];
        // quinn-proto cannot repeat a lost part of its handshake once data has filled its window.
        run(&mut sim, vec![Echo::new(1, None)], 1, |_| ());
        let echo = |_| {
            let len = random.usize(..40_000) >> random.u32(..16);
            Echo::new(len, (random.u8(..5) == 0).then(|| random.usize(..=len)))
        };
        let echoes = (0..40).map(echo).collect();
        let (mut moves, migrates) = (0, random.bool());
        run(&mut sim, echoes, 1 + seed as usize % 3, |sim| {
            if !migrates || sim.client.stats().frame_rx.handshake_done == 0 {
                return;
            }
            match random.u16(..200) {
                0 => sim.client.force_key_update(),
                kind @ 1..=2 if moves < 3 => {
                    moves += 1;
                    sim.address.set_port(1000 + moves);
                    if kind == 2 {
                        sim.address.set_ip([203, 0, 113, moves as u8].into());
                        sim.client.local_address_changed();
                    }
                }
                _ => {}
            }
        });
    }
}

#[test]
fn long_runs_come_back_whole_though_parts_of_them_are_lost_or_late() {
    for seed in seeds().step_by(4) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mtu, full_run) = [(1200, 64), (1472, 64), (9000, 29)][seed as usize / 4 % 3];
        let mut sim = simulation(PathConditions {
            delay: Duration::from_micros(300),
            // So that a flight arrives at once, and one frame acknowledges it.
            rate: 1e15,
            mtu,
            ..PathConditions::default()
        });
        sim.piece_len = random.usize(400_000..500_000);
        download(&mut sim, 1500);
        sim.longest_run.take();
        sim.path.reordering = [0.0, 0.03][random.usize(..2)];
        let places = [0, 31, 63, random.usize(64..300)];
        (sim.down.to_drop).extend(places.map(|place| sim.down.sent + 10 + place));
        println!("seed {seed}: {:?}", sim.path);
        run(&mut sim, vec![Echo::new(1000, None)], 1000, |sim| {
            if random.u16(..100) == 0 {
                sim.client.force_key_update();
            }
        });
        assert_eq!(sim.longest_run.get(), full_run);
    }
}

#[test]
fn a_handshake_survives_the_loss_of_any_two_of_its_datagrams() {
    let trust = Trust::new(300);
    let start = || {
        Simulation::new(
            2,
            &trust,
            PathConditions::default(),
            TransportConfig::default(),
        )
    };
    let mut early = 0;
    // Those of the client count from 10. Every second connection has a ticket.
    for (first, second) in (0..13).flat_map(|second| (0..second).map(move |it| (it, second))) {
        for is_fresh in [true, false] {
            let trust = if is_fresh { &Trust::new(300) } else { &trust };
            let mut sim = Simulation::new(
                2,
                trust,
                PathConditions::default(),
                TransportConfig::default(),
            );
            for number in [first, second] {
                match number {
                    ..10 => sim.down.to_drop.push(number),
                    _ => sim.up.to_drop.push(number - 10),
                }
            }
            let took = run(&mut sim, vec![Echo::new(20, None)], 1000, |_| ());
            assert!(
                took < Duration::from_secs(5),
                "{first} and {second}: {took:?}"
            );
            early += usize::from(sim.client.accepted_0rtt());
        }
    }
    assert!(early > 70, "{early}");
    let one_round_trip = 3 * PathConditions::default().delay;
    assert!(run(&mut start(), vec![Echo::new(1, None)], 1, |_| ()) < one_round_trip);
}

#[test]
fn a_download_fills_the_path_and_does_not_flood_it() {
    // A queue that is short beside the round trip runs empty after each loss.
    for (millis, queue, least) in [(5, 40, 0.9), (40, 80, 0.85), (40, 20, 0.65)] {
        let (delay, queue) = (Duration::from_millis(millis), Duration::from_millis(queue));
        let mut sim = simulation(PathConditions {
            delay,
            queue,
            ..PathConditions::default()
        });
        download(&mut sim, 2500);
        let (sent, overflowed) = (sim.down.sent, sim.down.overflowed);
        let share = download(&mut sim, 3000);
        let lost = (sim.down.overflowed - overflowed) as f64 / (sim.down.sent - sent) as f64;
        assert!(
            share > least && lost < 0.02,
            "{delay:?}, {queue:?}: {share}, {lost}"
        );
    }
}

#[test]
fn packets_that_are_only_late_do_not_slow_a_download() {
    for control in [Cubic, Bbr] {
        let mut sim = simulation(PathConditions {
            reordering: 0.05,
            ..PathConditions::default()
        });
        sim.congestion_control = control;
        let share = download(&mut sim, 3000);
        assert!(share > 0.8, "{control:?}: {share}");
    }
}

#[test]
fn a_router_that_marks_need_not_drop() {
    let queue = Duration::from_millis(200);
    let mut marking = simulation(PathConditions {
        ecn: EcnMode::Used,
        queue,
        ..PathConditions::default()
    });
    assert!(download(&mut marking, 3000) > 0.8);
    assert_eq!(marking.down.overflowed, 0);
}

#[test]
fn datagrams_find_the_size_of_the_path_and_follow_it_down_and_up() {
    for (mtu, least) in [(1200, 1150), (1400, 1350), (1472, 1420), (9000, 7000)] {
        let len = datagram_len(&mut simulation(PathConditions {
            mtu,
            ..PathConditions::default()
        }));
        assert!((least..=mtu as u64).contains(&len), "{len} of {mtu}");
    }
    let mut sim = simulation(PathConditions::default());
    download(&mut sim, 100);
    sim.path.mtu = 1340;
    assert!(datagram_len(&mut sim) <= 1200);
    sim.now += Duration::from_secs(20);
    assert!(datagram_len(&mut sim) > 1290);
}

#[test]
fn keys_are_updated_before_they_wear_out() {
    let mut sim = simulation(PathConditions {
        loss: 0.01,
        ..PathConditions::default()
    });
    sim.key_limit = 800;
    download(&mut sim, 3000);
    assert!(sim.keys_made.get() >= 3 + 4, "{}", sim.keys_made.get());
}

//! Runs against a plain list of packets.

use super::*;

/// What is told of one packet: its number, and its frame's offset.
type Outcome = (u64, u64);

const DATA_LEN: u32 = 1000;
const DELAY: Duration = Duration::from_millis(9);

fn outcomes(
    packets: &SentPacket,
    mut frames: SentFrames<'_>,
) -> impl Iterator<Item = Outcome> + use<> {
    let (Some(SentFrame::Stream(StreamRange { offset, len, .. })), None) =
        (frames.next(), frames.next())
    else {
        panic!("each has one frame of a stream");
    };
    assert_eq!(len, u32::from(packets.count) * DATA_LEN);
    (packets.number..=packets.last_number()).zip((offset..).step_by(DATA_LEN as usize))
}

#[test]
fn a_run_has_the_outcomes_that_its_packets_would_have_singly() {
    let (mut acknowledged, mut lost) = (0, 0);
    for seed in 0..100 {
        let (mut random, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
        // With when each was sent, and whether it is acknowledged.
        let mut list = VecDeque::<(Outcome, Instant, bool)>::new();
        let mut history = SentPackets::default();
        for _ in 0..100 {
            now += Duration::from_millis(random.u64(..3));
            let count = [1, random.u8(1..64), 64][random.usize(..3)];
            let (number, offset) = (history.next_number, random.u64(..1 << 40));
            let range = StreamRange::new(crate::StreamId(0), offset, DATA_LEN as usize, false);
            history.push_frame(SentFrame::Stream(range));
            history.record(SentPacket {
                number,
                count,
                time: now,
                len: 1200,
                is_marked: false,
                is_mtu_probe: false,
                delivery: {
                    let mut state = DeliveryState::default();
                    state.in_flight = u32::MAX;
                    state
                },
            });
            let each = |place| {
                (
                    (number + place, offset + place * u64::from(DATA_LEN)),
                    now,
                    false,
                )
            };
            list.extend((0..count.into()).map(each));
            // A packet that only acknowledges takes a number too.
            history.next_number += u64::from(count) + random.u64(..2);

            for _ in 0..random.u8(..3) {
                let end = history.next_number - random.u64(..history.next_number.min(200));
                let range = end.saturating_sub(1 + (random.u64(..150) >> random.u8(..6)))..end;
                let (mut told, mut expected) = (Vec::new(), Vec::new());
                let on_acked = |packets: &SentPacket, frames: SentFrames<'_>| {
                    told.extend(outcomes(packets, frames))
                };
                history.acknowledge(range.clone(), on_acked).unwrap();
                for (outcome, _, is_acknowledged) in &mut list {
                    if range.contains(&outcome.0) && !std::mem::replace(is_acknowledged, true) {
                        expected.push(*outcome);
                    }
                }
                assert_eq!(told, expected);
                acknowledged += told.len();
            }

            let (threshold, largest) = (random.u64(3..100), history.largest_acked.unwrap_or(0));
            let (mut told, mut expected, mut follows_success) = (Vec::new(), Vec::new(), false);
            history.detect_losses(
                now,
                (threshold, DELAY),
                |packet, frames, follows_success| {
                    told.extend(outcomes(packet, frames).map(|outcome| (outcome, follows_success)))
                },
            );
            while let Some((outcome, _, is_acknowledged)) =
                list.pop_front_if(|&mut ((number, _), time, is_acknowledged)| {
                    is_acknowledged
                        || (number < largest
                            && (number + threshold <= largest || time + DELAY <= now))
                })
            {
                if !is_acknowledged {
                    expected.push((outcome, follows_success));
                }
                follows_success = is_acknowledged;
            }
            assert_eq!(told, expected);
            lost += told.len();
            let next = list.front().filter(|((number, _), ..)| *number < largest);
            assert_eq!(history.loss_time, next.map(|&(_, time, _)| time + DELAY));

            let offset_of = |frame| match frame {
                SentFrame::Stream(range) => range.offset,
                _ => unreachable!(),
            };
            let in_flight = list.iter().filter(|(.., is_acknowledged)| !is_acknowledged);
            let offsets = in_flight.map(|&((_, offset), ..)| offset);
            assert_eq!(history.bytes_in_flight(), 1200 * offsets.clone().count());
            assert!(history.in_flight().flatten().map(offset_of).eq(offsets));
        }
    }
    assert!(
        acknowledged > 10_000 && lost > 10_000,
        "{acknowledged}, {lost}"
    );
}

use super::*;

const START: u64 = 1_800_000_000;

fn holding(length: u64, chance: f64) -> Schedule {
    Schedule::new("id".into(), START..START + length, chance)
}

/// The times of the orders before `end`, when each fails and the authority gives no advice.
fn orders(mut schedule: Schedule, end: u64, chance: f64) -> Vec<u64> {
    let (mut now, mut orders) = (START, Vec::new());
    while now < START + end {
        match schedule.next(now, 0) {
            NextAction::WaitUntil(time) => now = time,
            NextAction::Ask => schedule.advise(now, None, None, chance),
            NextAction::Order => {
                orders.push(now - START);
                schedule.begin(now, 0, chance);
            }
        }
    }
    orders
}

#[test]
fn renewal_follows_the_lifetime() {
    let first = |length, chance| orders(holding(length, chance), length, chance)[0];
    assert_eq!(first(90 * DAY, 0.0), 60 * DAY);
    assert_eq!(first(90 * DAY, 1.0), 55 * DAY + 12 * HOUR);
    assert_eq!(first(6 * DAY, 0.0), 3 * DAY);
    assert_eq!(first(20, 1.0), 9);
}

#[test]
fn failures_are_spaced_ever_wider() {
    let times = orders(Schedule::default(), 10 * DAY, 0.0);
    assert_eq!(times[..6], [0, 2, 12, 72, 672, 4272]);
    assert_eq!(times[20] - times[19], 6 * HOUR);
    assert_eq!(orders(Schedule::default(), HOUR, 1.0), [0, 2, 14, 89, 839]);
}

#[test]
fn any_lifetime_leaves_a_dozen_attempts() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (length, chance) = ((2 * MINUTE) << random.u32(..18), random.f64());
        let times = orders(holding(length, chance), length, chance);
        assert!(times.len() >= 12, "{length}: {times:?}");
    }
}

#[test]
fn retry_after_outlasts_the_back_off_but_never_shortens_it() {
    let mut schedule = Schedule::default();
    schedule.begin(START, 0, 0.0);
    assert_eq!(schedule.fail(START, Some(START), 0.0), START + 2);
    schedule.fail(START, Some(START + DAY), 0.0);
    let until = START + DAY;
    assert_eq!(schedule.next(until - 1, 0), NextAction::WaitUntil(until));
    assert_eq!(schedule.next(until, 0), NextAction::Order);
    assert_eq!(
        schedule.next(until, until + 5),
        NextAction::WaitUntil(until + 5)
    );
}

#[test]
fn a_clock_that_was_years_ahead_does_not_stop_orders() {
    let mut schedule = Schedule::default();
    schedule.begin(START + 900 * DAY, 0, 0.0);
    assert_eq!(schedule.next(START, START + 900 * DAY), NextAction::Order);
}

#[test]
fn advice_moves_the_renewal_within_bounds() {
    let advised = |window: Range<u64>| {
        let mut schedule = holding(90 * DAY, 0.0);
        schedule.advise(START, Some(window.clone()), None, 0.5);
        // The same window again must not draw a new time.
        schedule.advise(START, Some(window), None, 0.0);
        orders(schedule, 90 * DAY, 0.0)[0]
    };
    assert_eq!(advised(START + 10 * DAY..START + 12 * DAY), 11 * DAY);
    assert_eq!(advised(5..6), HOUR);
    assert_eq!(advised(START + 100 * DAY..START + 101 * DAY), 81 * DAY);
    assert_eq!(advised(START + DAY..START + DAY), 60 * DAY);
}

#[test]
fn advice_is_asked_for_between_once_a_minute_and_once_a_day() {
    for (said, wait) in [(0, MINUTE), (HOUR, HOUR), (9 * DAY, DAY)] {
        let mut schedule = holding(90 * DAY, 0.0);
        assert_eq!(schedule.next(START, 0), NextAction::Ask);
        schedule.advise(START, None, Some(START + said), 0.0);
        assert_eq!(schedule.next(START, 0), NextAction::WaitUntil(START + wait));
    }
}

fn after_many_failures() -> Schedule {
    let mut schedule = Schedule::default();
    (0..9).for_each(|_| schedule.begin(START, 1, 0.0));
    schedule
}

#[test]
fn a_crash_loop_orders_four_times_an_hour() {
    let (mut schedule, mut orders) = (after_many_failures(), Vec::new());
    for now in START..START + HOUR {
        schedule.hasten(now, 1);
        if schedule.next(now, 0) == NextAction::Order {
            schedule.begin(now, 1, 0.0);
            orders.push((now - START) / MINUTE);
        }
    }
    assert_eq!(orders, [0, 15, 30, 45]);
}

#[test]
fn nothing_hastens_past_a_retry_after() {
    for settings in [1, 2] {
        let mut schedule = after_many_failures();
        schedule.fail(START, Some(START + HOUR), 0.0);
        assert!(schedule.hasten(START, settings));
        assert_eq!(schedule.next(START, 0), NextAction::WaitUntil(START + HOUR));
    }
}

#[test]
fn an_unrecorded_retry_after_is_told_from_a_back_off_by_its_length() {
    for (wait, is_cut) in [(7 * HOUR, true), (DAY, false)] {
        let mut schedule = Schedule {
            failures: 9,
            retry_at: START + wait,
            ..Schedule::default()
        };
        assert_eq!(schedule.hasten(START, 1), is_cut);
    }
}

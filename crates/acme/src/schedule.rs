//! When to order a name's certificate. Times are seconds since 1970, and are passed in, as is
//! `chance`, a random number from 0 to 1.

use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::SystemTime;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// The waits after failures in a row. They allow five attempts in the first hour, which is as many
/// failed validations as Let's Encrypt does.
const BACK_OFF: [u64; 8] = [
    2,
    10,
    MINUTE,
    10 * MINUTE,
    HOUR,
    2 * HOUR,
    4 * HOUR,
    6 * HOUR,
];

/// A restart or a reload ends a wait, but only once in this time, since a crash loop restarts too.
const BETWEEN_EARLY_ATTEMPTS: u64 = 15 * MINUTE;

/// An order that the authority has not finished in this time is given up.
pub const ORDER_LIFE: u64 = HOUR;

/// The most that a `Retry-After` counts for.
pub const LONGEST_WAIT: u64 = 14 * DAY;

pub fn now() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.unwrap_or_default().as_secs()
}

#[derive(Debug, PartialEq)]
pub enum NextAction {
    Order,
    /// Ask the authority when to renew (RFC 9773).
    Ask,
    WaitUntil(u64),
}

/// Part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Schedule {
    failures: u32,
    retry_at: u64,
    renewal: Option<RenewalPlan>,
    /// The `Retry-After` of the last failure, or 0. It is missing if it was never recorded.
    #[serde(default)]
    retry_after: Option<u64>,
    /// The time of the last attempt that a restart or a reload brought forward.
    #[serde(default)]
    early_at: u64,
    /// A fingerprint of the settings of the last attempt.
    #[serde(default)]
    settings: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct RenewalPlan {
    certificate: String,
    life: Range<u64>,
    renew_at: u64,
    ask_at: u64,
    /// What the authority last suggested.
    window: Option<Range<u64>>,
}

impl Schedule {
    /// For a certificate that is of use during `life`. It is renewed with a third of that left, or
    /// half if it is short, and up to a twentieth sooner.
    pub fn new(certificate: String, life: Range<u64>, chance: f64) -> Self {
        let length = length(&life);
        let left = length / if length < 10 * DAY { 2 } else { 3 };
        let renewal = RenewalPlan {
            certificate,
            renew_at: life.end - left - share(length / 20, chance),
            life,
            ask_at: 0,
            window: None,
        };
        Self {
            renewal: Some(renewal),
            ..Self::default()
        }
    }

    /// Nothing is due while the authority has asked to be left alone, until `held_until`.
    pub fn next(&self, now: u64, held_until: u64) -> NextAction {
        // No wait is set this long, so the clock has been put back since.
        let sane = |time: u64| Some(time).filter(|&time| time <= now + LONGEST_WAIT + DAY);
        let earliest = sane(self.retry_at).max(sane(held_until)).unwrap_or(0);
        let (renew_at, ask_at) = match &self.renewal {
            Some(renewal) => (renewal.renew_at, sane(renewal.ask_at).unwrap_or(0)),
            None => (0, u64::MAX),
        };
        match renew_at.min(ask_at).max(earliest) {
            due if due > now => NextAction::WaitUntil(due),
            _ if renew_at <= now => NextAction::Order,
            _ => NextAction::Ask,
        }
    }

    /// The certificate that this schedule was made for.
    pub fn certificate(&self) -> Option<&str> {
        Some(&self.renewal.as_ref()?.certificate)
    }

    pub fn lose_certificate(&mut self) {
        self.renewal = None;
    }

    pub fn is_advised(&self) -> bool {
        let renewal = self.renewal.as_ref();
        renewal.is_some_and(|renewal| renewal.window.is_some())
    }

    /// An attempt counts as failed from its start, so that one which ends in a crash does too.
    pub fn begin(&mut self, now: u64, settings: u64, chance: f64) {
        self.settings = Some(settings);
        self.failures = self.failures.saturating_add(1);
        self.fail(now, None, chance);
    }

    /// Ends the attempt that has begun. Returns the time of the next.
    pub fn fail(&mut self, now: u64, retry_after: Option<u64>, chance: f64) -> u64 {
        // A short-lived certificate still gets a dozen attempts before it expires.
        let renewal = self.renewal.as_ref();
        let longest = renewal.map_or(u64::MAX, |renewal| length(&renewal.life) / 40);
        let wait = self.back_off().min(longest).max(BACK_OFF[0]);
        self.retry_at = (now + wait).max(retry_after.unwrap_or(0)) + share(wait / 4, chance);
        self.retry_after = Some(retry_after.unwrap_or(0));
        self.retry_at
    }

    /// After a start or a reload, which may have cured the fault, cuts the wait short, though not
    /// the authority's own. Returns whether that changed anything.
    pub fn hasten(&mut self, now: u64, settings: u64) -> bool {
        let before = self.clone();
        let is_beyond_back_off = self.retry_at > now + self.back_off() * 5 / 4;
        let unrecorded = if is_beyond_back_off { self.retry_at } else { 0 };
        let earliest = self.retry_after.unwrap_or(unrecorded).max(now);
        let early_at = earliest.max(self.early_at.min(now) + BETWEEN_EARLY_ATTEMPTS);
        if self.settings.is_some_and(|failed| failed != settings) {
            (self.failures, self.retry_at) = (0, self.retry_at.min(earliest));
            self.settings = Some(settings);
        } else if early_at + MINUTE / 4 < self.retry_at {
            (self.early_at, self.retry_at) = (early_at, early_at);
        }
        *self != before
    }

    fn back_off(&self) -> u64 {
        BACK_OFF[(self.failures as usize).clamp(1, BACK_OFF.len()) - 1]
    }

    /// Takes the authority's answer on when to renew, if it gave one (RFC 9773, section 4.2).
    pub fn advise(
        &mut self,
        now: u64,
        window: Option<Range<u64>>,
        retry_after: Option<u64>,
        chance: f64,
    ) {
        let Some(renewal) = &mut self.renewal else {
            return;
        };
        let ask_at = retry_after.unwrap_or(now + 6 * HOUR);
        renewal.ask_at = ask_at.clamp(now + MINUTE, now + DAY);
        let is_news = |new: &Range<u64>| !new.is_empty() && renewal.window.as_ref() != Some(new);
        if let Some(window) = window.filter(is_news) {
            // Whatever it says, we neither order without pause nor let a certificate expire.
            let life = &renewal.life;
            let earliest = life
                .start
                .saturating_add((length(life) / 100).clamp(1, HOUR));
            let latest = life.end - length(life) / 10;
            let chosen = window.start + share(length(&window), chance);
            renewal.renew_at = chosen.min(latest).max(earliest);
            renewal.window = Some(window);
        }
    }
}

fn length(span: &Range<u64>) -> u64 {
    span.end.saturating_sub(span.start)
}

fn share(whole: u64, chance: f64) -> u64 {
    (whole as f64 * chance) as u64
}

#[cfg(test)]
mod tests;

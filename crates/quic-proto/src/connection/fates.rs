//! Learns which of our packets have arrived and which are lost (RFC 9002, sections 5 to 7).

use super::Connection;
use super::space::Space;
use crate::Fault;
use crate::crypto::Level;
use crate::frame::Ack;
use crate::recovery::{Carried, Ledger, Recovery};
use std::time::{Duration, Instant};

/// Section 6.2.4.
const PROBES: u8 = 2;
/// Losses over this many probe timeouts mean persistent congestion (section 7.6.1).
const PERSISTENCE: u32 = 3;

/// What an ACK frame has acknowledged for the first time.
#[derive(Default)]
struct News {
    /// The largest number, and when that packet was sent.
    newest: Option<(u64, Instant)>,
    bytes: usize,
    marked: u64,
}

/// The packets that have just been found lost.
#[derive(Default)]
struct Losses {
    latest: Option<Instant>,
    /// When the first of an unbroken stretch of them was sent.
    stretch_began: Option<Instant>,
    longest_stretch: Duration,
    has_mtu_suspect: bool,
}

impl Connection {
    pub(super) fn take_ack(
        &mut self,
        level: Level,
        ack: &Ack<'_>,
        now: Instant,
    ) -> Result<(), Fault> {
        let is_newest = Some(ack.largest) > self.spaces[level].ledger.largest_acknowledged;
        let news = self.with_ledger(level, |this, ledger| this.settle(level, ledger, ack, now))?;
        if let Some((number, sent)) = news.newest {
            if number == ack.largest {
                let delay = self.ack_delay(level, ack);
                self.recovery.rtt.sample(sent, now, delay);
                self.recovery.cubic.sample(sent, now);
            }
            let (recovery, marks) = (&mut self.recovery, &mut self.spaces[level].ledger.marks);
            if is_newest && recovery.ecn.review(marks, ack.marks, news.marked) {
                recovery.reordering.start_over(false);
                recovery.cubic.reduce(sent, now, recovery.mtu.current);
            }
            recovery.timeouts = 0;
        }
        self.find_losses(level, now);
        let Recovery {
            cubic, rtt, mtu, ..
        } = &mut self.recovery;
        // Not if this very frame has just narrowed the window.
        if news
            .newest
            .is_some_and(|(_, sent)| !cubic.is_recovering(sent))
        {
            cubic.widen(news.bytes, now, rtt.smoothed, mtu.current);
        }
        Ok(())
    }

    fn settle(
        &mut self,
        level: Level,
        ledger: &mut Ledger,
        ack: &Ack<'_>,
        now: Instant,
    ) -> Result<News, Fault> {
        let mut news = News::default();
        // Frames that follow each other in a stream are confirmed as one.
        let mut joined = None::<Carried>;
        for range in ack.ranges() {
            if level == Level::Data && self.recovery.reordering.acknowledge(&range, ack.largest) {
                self.recovery.cubic.undo();
            }
            ledger.acknowledge(range, |packets, frames| {
                news.newest = news.newest.max(Some((packets.last_number(), packets.time)));
                news.marked += u64::from(packets.is_marked) * u64::from(packets.count);
                news.bytes += packets.bytes();
                if level == Level::Data {
                    self.recovery.mtu.acknowledge(packets, now);
                }
                for frame in frames {
                    if !joined.as_mut().is_some_and(|joined| joined.absorb(frame))
                        && let Some(earlier) = joined.replace(frame)
                    {
                        self.confirm(level, earlier);
                    }
                }
            })?;
        }
        if let Some(last) = joined {
            self.confirm(level, last);
        }
        self.recovery.in_flight -= news.bytes;
        Ok(news)
    }

    /// Section 5.3.
    fn ack_delay(&self, level: Level, ack: &Ack<'_>) -> Duration {
        let delay = Duration::from_micros(ack.delay.saturating_mul(1 << self.delay_exponent));
        match level {
            Level::Initial => Duration::ZERO,
            Level::Handshake => delay,
            Level::Data => delay.min(self.max_ack_delay),
        }
    }

    fn find_losses(&mut self, level: Level, now: Instant) {
        let Recovery {
            rtt, reordering, ..
        } = &self.recovery;
        let thresholds = (reordering.packets, rtt.loss_delay(reordering.eighths));
        let mut losses = Losses::default();
        self.with_ledger(level, |this, ledger| {
            ledger.find_losses(now, thresholds, |packet, frames, follows_success| {
                frames.for_each(|frame| this.resend(level, frame));
                let recovery = &mut this.recovery;
                recovery.in_flight -= usize::from(packet.len);
                losses.stretch_began.take_if(|_| follows_success);
                // RFC 9000, section 14.4: this says nothing of congestion.
                if packet.is_mtu_probe {
                    return recovery.mtu.lose_probe(now);
                }
                let was_recovering = losses
                    .latest
                    .is_none_or(|it| recovery.cubic.is_recovering(it));
                if was_recovering && !recovery.cubic.is_recovering(packet.time) {
                    recovery.reordering.start_over(level == Level::Data);
                }
                if level == Level::Data {
                    recovery.reordering.note_loss(packet.number);
                }
                losses.latest = Some(packet.time);
                losses.has_mtu_suspect |= recovery.mtu.lose(packet);
                if recovery
                    .rtt
                    .first_sampled
                    .is_some_and(|it| it <= packet.time)
                {
                    let stretch = packet.time - *losses.stretch_began.get_or_insert(packet.time);
                    losses.longest_stretch = losses.longest_stretch.max(stretch);
                }
            })
        });
        let Some(latest) = losses.latest else {
            return;
        };
        let is_persistent = losses.longest_stretch > PERSISTENCE * self.probe_timeout();
        let Recovery { cubic, mtu, .. } = &mut self.recovery;
        if losses.has_mtu_suspect {
            mtu.suspect(now);
        }
        cubic.reduce(latest, now, mtu.current);
        if is_persistent {
            cubic.collapse(mtu.current);
        }
    }

    /// When a packet counts as lost, or else when to probe (appendix A.8).
    pub(super) fn next_loss_timeout(&self) -> Option<(Instant, Level)> {
        let earliest = |time: &dyn Fn(&Space, Level) -> Option<Instant>| {
            let times = Level::ALL.into_iter();
            times
                .filter_map(|level| Some((time(&self.spaces[level], level)?, level)))
                .min()
        };
        earliest(&|space, _| space.ledger.loss_time).or_else(|| {
            // Probes that the amplification limit holds back leave as soon as it lets them.
            if self.spaces.iter().any(|space| space.probes > 0) {
                return None;
            }
            earliest(&|space, level| {
                let last_sent = space.ledger.last_sent()?;
                let timeout = match level {
                    Level::Data => self.is_established().then(|| self.probe_timeout())?,
                    _ => self.recovery.rtt.timeout(),
                };
                Some(last_sent + timeout * (1 << self.recovery.timeouts.min(16)))
            })
        })
    }

    pub(super) fn handle_loss_timeout(&mut self, level: Level, now: Instant) {
        if self.spaces[level].ledger.loss_time.is_some() {
            return self.find_losses(level, now);
        }
        self.recovery.timeouts += 1;
        self.recovery.ecn.note_timeouts(self.recovery.timeouts);
        self.probe(level);
        if level == Level::Initial {
            self.probe(Level::Handshake);
        }
    }

    /// Has the oldest frames in flight sent again, though they may yet arrive.
    fn probe(&mut self, level: Level) {
        self.with_ledger(level, |this, ledger| {
            for frames in ledger.in_flight().take(PROBES.into()) {
                frames.for_each(|frame| this.resend(level, frame));
                this.spaces[level].probes = if level == Level::Initial { 1 } else { PROBES };
            }
        });
    }

    /// The client is at another host. What was known of the old path is forgotten, and what was on
    /// its way there is sent again (RFC 9000, section 9.4).
    pub(super) fn start_over(&mut self, now: Instant) {
        self.with_ledger(Level::Data, |this, ledger| {
            let frames = ledger.in_flight().flatten();
            frames.for_each(|frame| this.resend(Level::Data, frame));
            ledger.clear();
        });
        self.recovery = Recovery::new(now, self.recovery.mtu.largest);
    }

    /// Lends out the ledger of `level`, beside the rest of the connection.
    fn with_ledger<T>(
        &mut self,
        level: Level,
        work: impl FnOnce(&mut Self, &mut Ledger) -> T,
    ) -> T {
        let mut ledger = std::mem::take(&mut self.spaces[level].ledger);
        let result = work(self, &mut ledger);
        self.spaces[level].ledger = ledger;
        result
    }

    fn confirm(&mut self, level: Level, frame: Carried) {
        match frame {
            Carried::Stream {
                id,
                offset,
                len,
                is_last,
            } => {
                self.streams
                    .acknowledge(id, offset..offset + u64::from(len), is_last);
            }
            Carried::Notice(notice) => self.streams.acknowledge_notice(notice),
            Carried::Crypto { offset, len } => {
                self.spaces[level]
                    .tls_out
                    .acknowledge(offset..offset + u64::from(len));
            }
            Carried::Ack(largest) => self.spaces[level].received.confirm(largest),
            Carried::RetireId(sequence) => self.paths.ids.acknowledge(sequence),
            Carried::NewId(_) | Carried::HandshakeDone => {}
        }
    }

    fn resend(&mut self, level: Level, frame: Carried) {
        match frame {
            Carried::Stream {
                id,
                offset,
                len,
                is_last,
            } => {
                self.streams
                    .lose(id, offset..offset + u64::from(len), is_last);
            }
            Carried::Notice(notice) => self.streams.lose_notice(notice),
            Carried::Crypto { offset, len } => {
                self.spaces[level]
                    .tls_out
                    .lose(offset..offset + u64::from(len));
            }
            // The next packet says it anew.
            Carried::Ack(_) => self.spaces[level].received.has_news = true,
            Carried::NewId(sequence) => self.own_ids.resend(sequence),
            Carried::RetireId(sequence) => self.paths.ids.resend(sequence),
            Carried::HandshakeDone => self.owes_handshake_done = true,
        }
    }
}

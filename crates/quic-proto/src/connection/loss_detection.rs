//! Processes acknowledgements, detects losses and sends probes (RFC 9002, sections 5 to 7).

use super::Connection;
use super::space::PacketSpace;
use crate::crypto::Level;
use crate::error::Result;
use crate::frame::Ack;
use crate::recovery::{Recovery, SentFrame, SentPacket, SentPackets};
use std::time::{Duration, Instant};

/// Section 6.2.4.
const PROBES: u8 = 2;
/// Losses over this many probe timeouts mean persistent congestion (section 7.6.1).
const PERSISTENT_CONGESTION_PTOS: u32 = 3;
/// How often the first flight is sent again before its timeout, and how far apart. One hello may
/// come in several datagrams.
const MAX_REPEATS: u8 = 3;
const REPEAT_INTERVAL: Duration = Duration::from_millis(10);

/// What an ACK frame has acknowledged for the first time.
#[derive(Default)]
struct NewlyAcked {
    /// Those with the largest numbers.
    newest: Option<SentPacket>,
    bytes: usize,
    marked: u64,
}

/// The packets that have just been found lost.
#[derive(Default)]
struct NewlyLost {
    latest: Option<Instant>,
    /// When the first of an unbroken stretch of them was sent.
    stretch_began: Option<Instant>,
    longest_stretch: Duration,
    has_mtu_suspect: bool,
}

impl Connection {
    pub(super) fn on_ack(&mut self, level: Level, ack: &Ack<'_>, now: Instant) -> Result<()> {
        let is_newest = Some(ack.largest) > self.spaces[level].sent.largest_acked;
        let news = self.with_sent(level, |this, history| {
            this.on_acked(level, history, ack, now)
        })?;
        if let Some(newest) = &news.newest {
            if newest.last_number() == ack.largest {
                let delay = self.ack_delay(level, ack);
                self.recovery.on_rtt_sample(newest.time, now, delay);
            }
            let (recovery, marks) = (&mut self.recovery, &mut self.spaces[level].sent.marks);
            if is_newest && recovery.ecn.validate(marks, ack.marks, news.marked) {
                recovery.reordering.start_over(false);
                recovery.on_congestion(newest.time, now);
            }
            recovery.pto_count = 0;
        }
        self.detect_losses(level, now);
        if let Some(newest) = &news.newest {
            let bdp = self.recovery.on_ack(newest, news.bytes, now);
            self.streams.tune_send_buffer(bdp);
        }
        Ok(())
    }

    fn on_acked(
        &mut self,
        level: Level,
        history: &mut SentPackets,
        ack: &Ack<'_>,
        now: Instant,
    ) -> Result<NewlyAcked> {
        let mut news = NewlyAcked::default();
        // Frames that follow each other in a stream are confirmed as one.
        let mut joined = None::<SentFrame>;
        for range in ack.ranges() {
            if level == Level::Data && self.recovery.reordering.acknowledge(&range, ack.largest) {
                self.recovery.undo();
            }
            history.acknowledge(range, |packets, frames| {
                if news.newest.is_none_or(|it| it.number < packets.number) {
                    news.newest = Some(*packets);
                }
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

    fn detect_losses(&mut self, level: Level, now: Instant) {
        let (rtt, reordering) = (&self.recovery.rtt, &self.recovery.reordering);
        let thresholds = (reordering.packets, rtt.loss_delay(reordering.eighths));
        let mut losses = NewlyLost::default();
        self.with_sent(level, |this, history| {
            history.detect_losses(now, thresholds, |packet, frames, follows_success| {
                frames.for_each(|frame| this.resend(level, frame));
                let recovery = &mut this.recovery;
                recovery.in_flight -= usize::from(packet.len);
                losses.stretch_began.take_if(|_| follows_success);
                // RFC 9000, section 14.4: this says nothing of congestion.
                if packet.is_mtu_probe {
                    return recovery.mtu.lose_probe(now);
                }
                let was_recovering = losses.latest.is_none_or(|it| recovery.is_recovering(it));
                if was_recovering && !recovery.is_recovering(packet.time) {
                    recovery.reordering.start_over(level == Level::Data);
                }
                recovery.on_lost(packet, follows_success || losses.latest.is_none(), now);
                if level == Level::Data {
                    recovery.reordering.note_loss(packet.number);
                }
                losses.latest = Some(packet.time);
                losses.has_mtu_suspect |= recovery.mtu.lose(packet);
                if (recovery.rtt.first_sample_time).is_some_and(|it| it <= packet.time) {
                    let stretch = packet.time - *losses.stretch_began.get_or_insert(packet.time);
                    losses.longest_stretch = losses.longest_stretch.max(stretch);
                }
            })
        });
        let Some(latest) = losses.latest else {
            return;
        };
        let is_persistent =
            losses.longest_stretch > PERSISTENT_CONGESTION_PTOS * self.probe_timeout();
        if losses.has_mtu_suspect {
            self.recovery.mtu.suspect(now);
        }
        self.recovery.on_congestion(latest, now);
        if is_persistent {
            self.recovery.on_persistent_congestion();
        }
    }

    /// When a packet counts as lost, or else when to probe (appendix A.8).
    pub(super) fn next_loss_timeout(&self) -> Option<(Instant, Level)> {
        let earliest = |time: &dyn Fn(&PacketSpace, Level) -> Option<Instant>| {
            (self.spaces.levels())
                .filter_map(|level| Some((time(&self.spaces[level], level)?, level)))
                .min()
        };
        earliest(&|space, _| space.sent.loss_time).or_else(|| {
            // Probes that the amplification limit holds back leave as soon as it lets them.
            if self.spaces.iter().any(|space| space.probes > 0) {
                return None;
            }
            earliest(&|space, level| {
                let last_sent = space.sent.last_sent()?;
                let timeout = match level {
                    Level::Data => self.is_established().then(|| self.probe_timeout())?,
                    _ => self.recovery.rtt.timeout(),
                };
                Some(last_sent + timeout * (1 << self.recovery.pto_count.min(16)))
            })
        })
    }

    pub(super) fn handle_loss_timeout(&mut self, level: Level, now: Instant) {
        if self.spaces[level].sent.loss_time.is_some() {
            return self.detect_losses(level, now);
        }
        self.recovery.pto_count += 1;
        if self.is_established() {
            self.recovery.ecn.on_pto(self.recovery.pto_count);
        }
        self.probe(level);
        if level == Level::Initial {
            self.probe(Level::Handshake);
        }
    }

    /// Has the oldest frames in flight sent again, though they may yet arrive.
    fn probe(&mut self, level: Level) {
        self.with_sent(level, |this, history| {
            for frames in history.in_flight().take(PROBES.into()) {
                frames.for_each(|frame| this.resend(level, frame));
                this.spaces[level].probes = if level == Level::Initial { 1 } else { PROBES };
            }
        });
    }

    /// The client is at another host. What was known of the old path is forgotten, and what was on
    /// its way there is sent again (RFC 9000, section 9.4).
    pub(super) fn start_over(&mut self, now: Instant) {
        self.resend_all(Level::Data);
        let (max_mtu, control) = (self.recovery.mtu.largest, self.recovery.control());
        let seed = u64::from_be_bytes(self.local_cids.issuer.random());
        self.recovery = Recovery::new(now, max_mtu, control, seed);
    }

    /// An Initial packet has asked for an acknowledgement, though our answer to the hello left a while
    /// ago and is still in flight. So that is lost, and goes again at once (section 6.2.3).
    pub(super) fn on_repeated_hello(&mut self, now: Instant) {
        let initial = &self.spaces[Level::Initial].sent;
        let is_lost = initial
            .last_sent()
            .is_some_and(|sent| sent + REPEAT_INTERVAL <= now);
        if let Some(handshake) = self.handshake.as_mut().filter(|_| is_lost)
            && handshake.repeats < MAX_REPEATS
        {
            handshake.repeats += 1;
            Level::ALL
                .into_iter()
                .for_each(|level| self.resend_all(level));
        }
    }

    /// Gives up on the packets in flight, with no sign of congestion, and has their frames sent again.
    fn resend_all(&mut self, level: Level) {
        self.with_sent(level, |this, history| {
            let frames = history.in_flight().flatten();
            frames.for_each(|frame| this.resend(level, frame));
            this.recovery.in_flight -= history.bytes_in_flight();
            history.clear();
        });
    }

    /// Lends out the sent packets of `level`, beside the rest of the connection.
    fn with_sent<T>(
        &mut self,
        level: Level,
        work: impl FnOnce(&mut Self, &mut SentPackets) -> T,
    ) -> T {
        let mut history = std::mem::take(&mut self.spaces[level].sent);
        let result = work(self, &mut history);
        self.spaces[level].sent = history;
        result
    }

    fn confirm(&mut self, level: Level, frame: SentFrame) {
        match frame {
            SentFrame::Stream(sent) => self.streams.acknowledge(sent),
            SentFrame::Control(control) => self.streams.acknowledge_control(control),
            SentFrame::Crypto(offset, len) => {
                (self.spaces[level].tls_out).acknowledge(offset..offset + u64::from(len));
            }
            SentFrame::Ack(largest) => self.spaces[level].received.confirm(largest),
            SentFrame::RetireCid(sequence) => self.paths.ids.acknowledge(sequence),
            SentFrame::NewCid(_) | SentFrame::HandshakeDone | SentFrame::NewToken => {}
        }
    }

    fn resend(&mut self, level: Level, frame: SentFrame) {
        match frame {
            SentFrame::Stream(sent) => self.streams.lose(sent),
            SentFrame::Control(control) => self.streams.lose_control(control),
            SentFrame::Crypto(offset, len) => {
                (self.spaces[level].tls_out).lose(offset..offset + u64::from(len));
            }
            // The next packet says it anew.
            SentFrame::Ack(_) => self.spaces[level].received.has_new = true,
            SentFrame::NewCid(sequence) => self.local_cids.resend(sequence),
            SentFrame::RetireCid(sequence) => self.paths.ids.resend(sequence),
            SentFrame::HandshakeDone => self.needs_handshake_done = true,
            SentFrame::NewToken => self.needs_token = true,
        }
    }
}

//! The frames that manage a connection and its streams (RFC 9113, sections 6.3 to 6.9).

use super::frame::{
    ACK, Code, DEFAULT_WINDOW, Frame, GOAWAY, MAX_PAYLOAD_LEN, PING, PRIORITY, PRIORITY_UPDATE,
    PUSH_PROMISE, RST_STREAM, SETTINGS, WINDOW_UPDATE, number, require,
};
use super::session::H2Session;
use super::{CONNECTION_WINDOW, STREAM_WINDOW};
use crate::priority::{MAX_PRIORITY_LEN, Priority};
use crate::websocket::ENABLE_CONNECT_PROTOCOL;

const HEADER_TABLE_SIZE: u16 = 0x1;
const ENABLE_PUSH: u16 = 0x2;
const MAX_CONCURRENT_STREAMS: u16 = 0x3;
const INITIAL_WINDOW_SIZE: u16 = 0x4;
const MAX_FRAME_SIZE: u16 = 0x5;
const MAX_HEADER_LIST_SIZE: u16 = 0x6;
/// Without it a client is to send no PRIORITY_UPDATE (RFC 9218, section 2.1.1).
const NO_RFC7540_PRIORITIES: u16 = 0x9;

impl H2Session {
    /// Our preface. It goes out at once, since a client may wait for it.
    pub(super) fn send_preface(&mut self, head_bytes: usize) {
        let head_bytes = u32::try_from(head_bytes).unwrap_or(u32::MAX);
        let settings = [
            (NO_RFC7540_PRIORITIES, 1),
            (MAX_CONCURRENT_STREAMS, self.max_streams),
            (INITIAL_WINDOW_SIZE, STREAM_WINDOW),
            (MAX_HEADER_LIST_SIZE, head_bytes),
            (ENABLE_CONNECT_PROTOCOL.into(), 1),
        ];
        let settings = settings.map(|(name, value)| {
            let ([a, b], [c, d, e, f]) = (name.to_be_bytes(), value.to_be_bytes());
            [a, b, c, d, e, f]
        });
        self.wire.put(SETTINGS, 0, 0, settings.as_flattened());
        (self.wire).put_window_update(0, CONNECTION_WINDOW - DEFAULT_WINDOW);
    }

    /// Obeys a frame that is no part of a request. An error is one of the connection.
    pub(super) fn control(&mut self, frame: Frame<'_>) -> Result<(), Code> {
        match frame.kind {
            WINDOW_UPDATE => self.flood_guard.spend_on_window_update()?,
            _ => self.flood_guard.spend(1)?,
        }
        match frame.kind {
            SETTINGS | PING | GOAWAY | PRIORITY_UPDATE if frame.stream != 0 => {
                Err(Code::ProtocolError)
            }
            WINDOW_UPDATE => self.window_update(frame.stream, number(frame.fixed()?)),
            SETTINGS if frame.has(ACK) => frame.fixed().map(|[]| self.flow.on_settings_ack()),
            SETTINGS => self.settings(frame.payload),
            PING if frame.has(ACK) => frame.fixed().map(|echo| self.on_ping_ack(echo)),
            PING => (frame.fixed::<8>()).map(|ping| self.wire.put(PING, ACK, 0, &ping)),
            RST_STREAM => {
                frame.fixed::<4>()?;
                self.check_has_begun(frame.stream)?;
                self.remove(frame.stream);
                Ok(())
            }
            GOAWAY if frame.payload.len() < 8 => Err(Code::FrameSizeError),
            GOAWAY => {
                self.drain();
                Ok(())
            }
            PRIORITY => require(frame.stream != 0).and(frame.check_dependency(frame.fixed()?)),
            PRIORITY_UPDATE => self.priority_update(frame.payload),
            PUSH_PROMISE => Err(Code::ProtocolError),
            _ => Ok(()),
        }
    }

    fn window_update(&mut self, id: u32, increment: u32) -> Result<(), Code> {
        let is_some = require(increment > 0);
        if id == 0 {
            return is_some.and_then(|()| self.output.increase_window(increment));
        }
        self.check_has_begun(id)?;
        let Some(index) = self.position(id) else {
            return Ok(());
        };
        let out = &mut self.streams[index].out;
        let result = is_some.and_then(|()| self.output.increase_stream_window(id, out, increment));
        result.or_else(|code| self.refuse(id, code))
    }

    fn settings(&mut self, payload: &[u8]) -> Result<(), Code> {
        let (settings, []) = payload.as_chunks::<6>() else {
            return Err(Code::FrameSizeError);
        };
        // The largest and the last. One frame can hold thousands, and each touches every stream.
        let mut windows: Option<[u32; 2]> = None;
        for &[a, b, value @ ..] in settings {
            let value = u32::from_be_bytes(value);
            match u16::from_be_bytes([a, b]) {
                HEADER_TABLE_SIZE => self.wire.encoder.limit(value as usize),
                ENABLE_PUSH | NO_RFC7540_PRIORITIES => require(value <= 1)?,
                INITIAL_WINDOW_SIZE => {
                    windows = Some([windows.map_or(value, |[most, _]| most.max(value)), value]);
                }
                MAX_FRAME_SIZE => require((MAX_PAYLOAD_LEN as u32..1 << 24).contains(&value))?,
                _ => {}
            }
        }
        for size in windows.into_iter().flatten() {
            self.set_stream_windows(size)?;
        }
        self.wire.put(SETTINGS, ACK, 0, &[]);
        Ok(())
    }

    /// RFC 9218, section 7.1. We push nothing, so no even stream can be meant.
    fn priority_update(&mut self, payload: &[u8]) -> Result<(), Code> {
        let (id, field) = payload.split_first_chunk().ok_or(Code::FrameSizeError)?;
        require(number(*id) % 2 == 1)?;
        if field.len() <= MAX_PRIORITY_LEN {
            self.reprioritize(number(*id), Priority::parse(field))?;
        }
        Ok(())
    }
}

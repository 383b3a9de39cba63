//! Opens the peer's records, and acts on those that are not data.

use super::keys::OpeningKey;
use super::{
    ALERT, APPLICATION_DATA, Alert, CLOSE_NOTIFY, HANDSHAKE, KEY_UPDATE, RecordLayer, WARNING,
};
use crate::Version;

/// What the next record held.
#[derive(Debug, PartialEq, Eq)]
pub enum Opened<'a> {
    /// Application data. It is empty if the record held something else.
    Data(&'a [u8]),
    /// The record has not arrived in full, and its bytes are untouched.
    Incomplete,
    /// The peer has sent `close_notify`. Whatever follows is to be ignored.
    Closed,
}

/// Why nothing more can be received.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReceiveError {
    /// The peer broke the protocol, and is owed this alert.
    #[error("bad record ({0:?})")]
    Bad(Alert),
    /// The peer gave up, with the alert of this number.
    #[error("the client sent alert {0}")]
    PeerAlert(u8),
}

impl From<Alert> for ReceiveError {
    fn from(alert: Alert) -> Self {
        Self::Bad(alert)
    }
}

/// The handshake message that is arriving, which may be split over records at any byte.
#[derive(Default)]
pub(super) struct PartialMessage {
    /// Its header and the first byte of its body. Nothing that we accept needs more.
    start: [u8; 5],
    received: u32,
    /// A TLS 1.2 client has asked to renegotiate once already.
    was_refused: bool,
}

impl RecordLayer {
    /// Opens the first record of `input` in place, and moves `input` past it. After an error no
    /// further record is opened.
    pub fn open<'a>(&mut self, input: &mut &'a mut [u8]) -> Result<Opened<'a>, ReceiveError> {
        let result = self.open_next(input);
        if !matches!(result, Ok(Opened::Data(_) | Opened::Incomplete)) {
            self.opening = None;
        }
        result
    }

    fn open_next<'a>(&mut self, input: &mut &'a mut [u8]) -> Result<Opened<'a>, ReceiveError> {
        let key = self.opening.as_mut().ok_or(Alert::UnexpectedMessage)?;
        let Some(header) = input.first_chunk() else {
            return Ok(Opened::Incomplete);
        };
        let len = key.record_len(header)?;
        if input.len() < len {
            return Ok(Opened::Incomplete);
        }
        let (record, rest) = std::mem::take(input).split_at_mut(len);
        *input = rest;
        match key.open(record)? {
            (HANDSHAKE, content @ [_, ..]) => self.read_handshake(content)?,
            // Nothing may come between the parts of a message (RFC 8446, section 5.1).
            _ if self.message.received > 0 && self.is_tls13() => Err(Alert::UnexpectedMessage)?,
            (APPLICATION_DATA, content) => return Ok(Opened::Data(content)),
            (ALERT, content @ [_, ..]) => return self.read_alert(content),
            _ => Err(Alert::UnexpectedMessage)?,
        }
        Ok(Opened::Data(&[]))
    }

    pub(super) fn is_tls13(&self) -> bool {
        self.schedule.is_some()
    }

    /// RFC 8446, section 6, and RFC 5246, section 7.2.
    fn read_alert(&self, content: &[u8]) -> Result<Opened<'static>, ReceiveError> {
        const USER_CANCELED: u8 = 90;
        match *content {
            [_, CLOSE_NOTIFY] => Ok(Opened::Closed),
            [WARNING, _] if !self.is_tls13() => Ok(Opened::Data(&[])),
            // A `close_notify` follows it.
            [_, USER_CANCELED] if self.is_tls13() => Ok(Opened::Data(&[])),
            [_, description] => Err(ReceiveError::PeerAlert(description)),
            _ => Err(Alert::DecodeError.into()),
        }
    }

    fn read_handshake(&mut self, content: &[u8]) -> Result<(), Alert> {
        const CLIENT_HELLO: u8 = 1;
        let is_tls13 = self.is_tls13();
        let message = &mut self.message;
        for (slot, byte) in message
            .start
            .iter_mut()
            .skip(message.received as usize)
            .zip(content)
        {
            *slot = *byte;
        }
        message.received += content.len() as u32;
        let [kind, a, b, c, first_byte] = message.start;
        let is_expected = match kind {
            KEY_UPDATE => is_tls13,
            CLIENT_HELLO => !is_tls13 && !message.was_refused,
            _ => false,
        };
        if !is_expected {
            return Err(Alert::UnexpectedMessage);
        }
        let Some(body_received) = message.received.checked_sub(4) else {
            return Ok(());
        };
        let body_len = u32::from_be_bytes([0, a, b, c]);
        if kind == KEY_UPDATE && body_len != 1 {
            return Err(Alert::DecodeError);
        }
        if body_received < body_len {
            return Ok(());
        }
        // Neither message may be followed by another in its record (RFC 8446, section 5.1).
        if body_received > body_len {
            return Err(Alert::UnexpectedMessage);
        }
        message.received = 0;
        if kind == KEY_UPDATE {
            return self.read_key_update(first_byte);
        }
        (message.was_refused, self.owes_reply) = (true, true);
        Ok(())
    }

    /// RFC 8446, section 4.6.3. However many requests arrive, one reply answers them all.
    fn read_key_update(&mut self, request: u8) -> Result<(), Alert> {
        match request {
            0 => {}
            1 => self.owes_reply = true,
            _ => return Err(Alert::IllegalParameter),
        }
        let secrets = self
            .schedule
            .as_mut()
            .and_then(|schedule| schedule.update_rx_secret().ok());
        let key =
            secrets.and_then(|secrets| OpeningKey::new(Version::Tls13, self.ciphers, secrets));
        self.opening = Some(key.ok_or(Alert::InternalError)?);
        Ok(())
    }
}

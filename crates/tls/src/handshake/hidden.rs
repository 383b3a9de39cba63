//! ECH over records.

use crate::ech::Ech;
use crate::record::{Alert, HANDSHAKE, HEADER_LEN};
use crate::{ClientHello, Gatherer, HelloError};

/// What a handshake keeps if its client has offered ECH.
pub(super) struct Hidden {
    pub ech: Ech,
    /// The outer hello that answers a HelloRetryRequest.
    second: Gatherer,
}

impl Hidden {
    pub fn new(ech: Ech) -> Box<Self> {
        let second = Gatherer::default();
        Box::new(Self { ech, second })
    }

    /// Whether `record` is for [`Self::gather`], and not for rustls.
    pub fn wants(&self, record: &[u8]) -> bool {
        self.ech.awaits_second_hello() && (record[0] == HANDSHAKE || !self.second.is_empty())
    }

    /// Returns the second inner hello once the outer one is whole.
    pub fn gather(&mut self, mut record: &[u8]) -> Result<Option<ClientHello>, Alert> {
        match self.second.push(&mut record) {
            Ok(outer) => outer.map(|outer| self.ech.open_second(&outer)).transpose(),
            Err(HelloError::Malformed(alert)) => Err(alert),
            Err(_) => Err(Alert::DecodeError),
        }
    }

    /// Edits the record that lies from `start` to the end of `output`, if it is in the clear.
    pub fn patch(&mut self, output: &mut Vec<u8>, start: usize) {
        if output.get(start) == Some(&HANDSHAKE) {
            let body = start + HEADER_LEN;
            self.ech.patch(output, body);
            let len = (output.len() - body) as u16;
            output[body - 2..body].copy_from_slice(&len.to_be_bytes());
        }
    }
}

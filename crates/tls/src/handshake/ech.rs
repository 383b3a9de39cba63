//! ECH over records.

use crate::ech::Ech;
use crate::record::{Alert, HANDSHAKE, HEADER_LEN};
use crate::{ClientHello, ClientHelloReader, HelloError};

/// What a handshake keeps if its client has offered ECH.
pub(super) struct EchRecords {
    pub state: Ech,
    /// The outer hello that answers a HelloRetryRequest.
    second: ClientHelloReader,
}

impl EchRecords {
    pub fn new(state: Ech) -> Box<Self> {
        let second = ClientHelloReader::default();
        Box::new(Self { state, second })
    }

    /// Whether `record` is for [`Self::read_hello`], and not for rustls.
    pub fn wants(&self, record: &[u8]) -> bool {
        self.state.awaits_second_hello() && (record[0] == HANDSHAKE || !self.second.is_empty())
    }

    /// Returns the second inner hello once the outer one is whole.
    pub fn read_hello(&mut self, mut record: &[u8]) -> Result<Option<ClientHello>, Alert> {
        match self.second.push(&mut record) {
            Ok(outer) => outer
                .map(|outer| self.state.open_second(&outer))
                .transpose(),
            Err(HelloError::Malformed(alert)) => Err(alert),
            Err(_) => Err(Alert::DecodeError),
        }
    }

    /// Edits the record that lies from `start` to the end of `output`, if it is in the clear.
    pub fn patch(&mut self, output: &mut Vec<u8>, start: usize) {
        if output.get(start) == Some(&HANDSHAKE) {
            let body = start + HEADER_LEN;
            self.state.patch(output, body);
            let len = (output.len() - body) as u16;
            output[body - 2..body].copy_from_slice(&len.to_be_bytes());
        }
    }
}

//! Data in both directions before the client's Finished (RFC 8446, sections 2.3 and 4.4.4).

use super::{Handshake, HandshakeError};
use crate::Negotiated;
use crate::cipher::TAG_LEN;
use crate::record::{HEADER_LEN, SMALL_RECORD_LEN};
use rustls::unbuffered::ConnectionState;

const OVERHEAD: usize = HEADER_LEN + 1 + TAG_LEN;

impl Handshake {
    /// Whether [`Self::take_early_data`] has something.
    pub fn has_early_data(&self) -> bool {
        !self.early_data.is_empty()
    }

    /// Takes the 0-RTT data that has come so far.
    pub fn take_early_data(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.early_data)
    }

    /// What is agreed, once there has been early data.
    pub fn negotiated(&self) -> Option<Negotiated> {
        Negotiated::new(&self.connection)
    }

    /// Adds `data` to the output, once there has been early data. rustls seals it, and the record
    /// layer later goes on from its sequence number.
    pub fn seal_half_rtt(&mut self, data: &[u8]) -> Result<(), HandshakeError> {
        let state = self.connection.process_tls_records(&mut self.pending).state;
        let ConnectionState::WriteTraffic(mut traffic) = state? else {
            return Err(HandshakeError::Abandoned);
        };
        for content in data.chunks(SMALL_RECORD_LEN - OVERHEAD) {
            let start = self.output.len();
            self.output.resize(start + OVERHEAD + content.len(), 0);
            let len = traffic.encrypt(content, &mut self.output[start..]);
            self.output.truncate(start + len.unwrap_or(0));
            if self.output.len() == start {
                return Err(HandshakeError::Abandoned);
            }
        }
        Ok(())
    }
}

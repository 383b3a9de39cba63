//! Certificates whose dates matter.

use super::pki::{AUTHORITY, Key};
use rcgen::CertificateParams;
use std::ops::Range;
use std::time::SystemTime;

impl Key {
    /// A certificate with these dates, and its key.
    pub fn dated_pem(self, name: &str, valid: Range<SystemTime>) -> String {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        (params.not_before, params.not_after) = (valid.start.into(), valid.end.into());
        params.signed_by(self.pair(), &AUTHORITY).unwrap().pem() + &self.key_pem()
    }
}

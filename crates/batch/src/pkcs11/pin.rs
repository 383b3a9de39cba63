//! A token's PIN. A few wrong tries lock a token, so no PIN that it refused is offered again.

use super::Error;
use super::uri::PinSource;
use manyshake_os::reader::{self, Kind};
use std::io::{self, ErrorKind, Read};
use zeroize::Zeroizing;

type PinBytes = Zeroizing<Vec<u8>>;

/// Shared by all keys of a token, since a login is too.
pub(super) struct Pin {
    source: PinSource,
    current: PinBytes,
    /// The last to have logged in.
    accepted: Option<PinBytes>,
    refused: Vec<PinBytes>,
}

impl Pin {
    pub(super) fn new(source: PinSource) -> Result<Self, Error> {
        Ok(Self {
            current: read(&source)?,
            source,
            accepted: None,
            refused: Vec::new(),
        })
    }

    /// Takes note of the PIN in another key's URI. A token that is logged in accepts any, so a
    /// wrong one would otherwise go unnoticed.
    pub(super) fn agree(&mut self, source: PinSource) -> Result<(), Error> {
        // A pipe can be read only once.
        if source == self.source {
            return Ok(());
        }
        let other = read(&source)?;
        match self.untried() {
            Ok(pin) if *pin == *other => {}
            Ok(_) => {
                return Err(Error::new(
                    "its PIN differs from that of another key in the same token; give both the same",
                ));
            }
            Err(_) => (self.source, self.current) = (source, other),
        }
        Ok(())
    }

    /// The PIN to log in with: what its file holds now, if that can still be read.
    pub(super) fn untried(&mut self) -> Result<&[u8], Error> {
        if matches!(&self.source, PinSource::File(path) if matches!(reader::stat(path), Ok(Kind::File(_))))
            && let Ok(newer) = read(&self.source)
        {
            self.current = newer;
        }
        if self.refused.contains(&self.current) {
            return Err(Error::new(
                "the token refused the PIN, which is not tried again; correct the file that \
                 pin-source names, or restart with the right PIN",
            ));
        }
        Ok(&self.current)
    }

    /// Notes that the PIN that [`Self::untried`] last gave has logged in.
    pub(super) fn accept(&mut self) {
        self.accepted = Some(self.current.clone());
    }

    pub(super) fn source(&self) -> &PinSource {
        &self.source
    }

    pub(super) fn has_logged_in(&self) -> bool {
        self.accepted.as_ref() == Some(&self.current)
    }

    /// Rules out the PIN that [`Self::untried`] last gave.
    pub(super) fn refuse(&mut self) {
        self.refused.push(self.current.clone());
    }
}

fn read(source: &PinSource) -> Result<PinBytes, Error> {
    match source {
        PinSource::Value(pin) => Ok(pin.clone()),
        PinSource::File(path) => reader::open(path).and_then(read_line).map_err(|error| {
            Error::new(match path.symlink_metadata() {
                Ok(_) => format!("cannot use the PIN file {}: {error}", path.display()),
                Err(_) => format!(
                    "cannot use the file that pin-source names (not shown, in case it is the \
                     PIN): {error}"
                ),
            })
        }),
    }
}

/// Anything but a single line is the wrong file, and not worth one of the token's tries.
fn read_line(mut file: impl Read) -> io::Result<PinBytes> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    const TOO_LONG: usize = 1024;
    let mut bytes = Zeroizing::new(vec![0; TOO_LONG]);
    let mut len = 0;
    loop {
        match file.read(&mut bytes[len..]) {
            Ok(0) => break,
            Ok(count) => len += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    bytes.truncate(len);
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    while bytes.pop_if(|byte| b"\r\n".contains(byte)).is_some() {}
    if bytes.is_empty() || len == TOO_LONG || bytes.contains(&b'\n') || bytes.contains(&0) {
        return Err(io::Error::other(
            "it must hold the PIN alone, on one line, in UTF-8",
        ));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::read_line;

    #[test]
    fn what_an_editor_adds_never_costs_one_of_the_tokens_tries() {
        assert_eq!(*read_line("\u{feff}1234\r\n".as_bytes()).unwrap(), b"1234");
        let utf16 = b"\xff\xfe1\x002\x00";
        assert!(read_line(&utf16[..]).is_err());
    }
}

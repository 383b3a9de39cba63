//! Certificate compression (RFC 8879). No handshake compresses or waits: it takes what has been made
//! ahead, or else sends the chain as it is and leaves the work to a thread.

use rustls::CertificateCompressionAlgorithm;
use rustls::sign::CertifiedKey;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

/// Brotli's qualities. They take 29 % and 24 % off a public RSA chain, and the second is fifty times
/// as fast. Clients can ask for that work, for each of thousands of sites.
const QUALITY_AT_LOAD: i32 = 11;
const QUALITY_ON_REQUEST: i32 = 4;
/// 64 KiB, which is more than a chain, and little for either side to allocate.
const BROTLI_WINDOW_BITS: i32 = 16;

/// Chrome has only the first, and Safari only the second.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Codec {
    Brotli,
    Zlib,
}

impl Codec {
    pub(crate) fn algorithm(self) -> CertificateCompressionAlgorithm {
        match self {
            Self::Brotli => CertificateCompressionAlgorithm::Brotli,
            Self::Zlib => CertificateCompressionAlgorithm::Zlib,
        }
    }

    fn compress(self, mut message: &[u8], quality: i32) -> std::io::Result<Vec<u8>> {
        let mut output = Vec::new();
        match self {
            Self::Brotli => {
                let params = brotli::enc::BrotliEncoderParams {
                    quality,
                    lgwin: BROTLI_WINDOW_BITS,
                    size_hint: message.len(),
                    ..Default::default()
                };
                brotli::BrotliCompress(&mut message, &mut output, &params)?;
                Ok(output)
            }
            Self::Zlib => {
                let mut encoder =
                    flate2::write::ZlibEncoder::new(output, flate2::Compression::best());
                encoder.write_all(message)?;
                encoder.finish()
            }
        }
    }
}

/// A chain, and its Certificate message in each compressed form.
#[derive(Debug)]
pub(crate) struct CompressedChain {
    /// With its OCSP response, if it has one.
    certified: Arc<CertifiedKey>,
    /// By codec, and by whether the response is in it.
    forms: [[Form; 2]; 2],
}

#[derive(Debug, Default)]
struct Form {
    is_requested: AtomicBool,
    /// `None` if compression does not make it shorter.
    bytes: OnceLock<Option<Box<[u8]>>>,
}

impl CompressedChain {
    pub(crate) fn new(certified: Arc<CertifiedKey>) -> Arc<Self> {
        let forms = Default::default();
        Arc::new(Self { certified, forms })
    }

    /// Makes every form now.
    pub(crate) fn prepare(&self) {
        for codec in [Codec::Brotli, Codec::Zlib] {
            self.make(codec, false, QUALITY_AT_LOAD);
            if self.certified.ocsp.is_some() {
                self.make(codec, true, QUALITY_AT_LOAD);
            }
        }
    }

    /// `message` compressed, if it is about this chain and that form is ready.
    pub(crate) fn get(self: &Arc<Self>, codec: Codec, message: &[u8]) -> Option<&[u8]> {
        let is_stapled = [false, true].into_iter().find(|&is_stapled| {
            let mut rest = Some(message);
            self.encode(is_stapled, |piece| {
                rest = rest.and_then(|it| it.strip_prefix(piece))
            });
            rest == Some(&[])
        })?;
        let form = &self.forms[codec as usize][usize::from(is_stapled)];
        if form.bytes.get().is_none() && !form.is_requested.swap(true, Relaxed) {
            drop(REQUESTS.send((Arc::downgrade(self), codec, is_stapled)));
        }
        form.bytes.get()?.as_deref()
    }

    fn make(&self, codec: Codec, is_stapled: bool, quality: i32) {
        /// What a CompressedCertificate has before its bytes: the algorithm and two lengths.
        const FIELDS_LEN: usize = 8;
        self.forms[codec as usize][usize::from(is_stapled)]
            .bytes
            .get_or_init(|| {
                let mut message = Vec::new();
                self.encode(is_stapled, |piece| message.extend_from_slice(piece));
                let bytes = codec.compress(&message, quality).ok()?;
                (FIELDS_LEN + bytes.len() < message.len()).then(|| bytes.into())
            });
    }

    /// Gives `put` the body of the Certificate message (RFC 8446, sections 4.4.2 and 4.4.2.1).
    fn encode(&self, is_stapled: bool, mut put: impl FnMut(&[u8])) {
        const STATUS_REQUEST: usize = 5;
        const OCSP: u8 = 1;
        let two = |number: usize| (number as u16).to_be_bytes();
        let three = |number: usize| [(number >> 16) as u8, (number >> 8) as u8, number as u8];
        let chain = &self.certified.cert;
        let mut staple = self.certified.ocsp.as_deref().filter(|_| is_stapled);
        let extensions_len = |staple: Option<&[u8]>| staple.map_or(0, |staple| 8 + staple.len());
        let entries_len: usize = chain.iter().map(|der| 3 + der.len() + 2).sum();
        put(&[0]);
        put(&three(entries_len + extensions_len(staple)));
        for der in chain {
            put(&three(der.len()));
            put(der);
            put(&two(extensions_len(staple)));
            if let Some(staple) = staple.take() {
                put(&two(STATUS_REQUEST));
                put(&two(4 + staple.len()));
                put(&[OCSP]);
                put(&three(staple.len()));
                put(staple);
            }
        }
    }
}

/// The queue of the thread that compresses. No form enters it twice.
static REQUESTS: LazyLock<Sender<(Weak<CompressedChain>, Codec, bool)>> = LazyLock::new(|| {
    let (sender, requests) = channel::<(Weak<CompressedChain>, _, _)>();
    let work = move || {
        for (chain, codec, is_stapled) in requests {
            chain
                .upgrade()
                .inspect(|chain| chain.make(codec, is_stapled, QUALITY_ON_REQUEST));
        }
    };
    if let Err(error) = std::thread::Builder::new()
        .name("compress".into())
        .spawn(work)
    {
        tracing::warn!("cannot start the thread that compresses certificates: {error}");
    }
    sender
});

#[cfg(test)]
mod tests;

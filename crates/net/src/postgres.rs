//! How a PostgreSQL client opens its connection, and the errors that it understands.
//!
//! See "Message Formats" and "SSL Session Encryption" in the protocol's manual.

/// The protocol's name in ALPN.
pub const ALPN: &str = "postgresql";
/// The length and the code, which tell what a first message is.
pub const HEADER_LEN: usize = 8;

const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSSENC_REQUEST: u32 = 80_877_104;
/// With a process ID and a key, which has 4 bytes, or up to 256 from version 3.2 on.
const CANCEL_LEN: std::ops::RangeInclusive<usize> = 16..=12 + 256;
const TLS_HANDSHAKE: u8 = 0x16;

/// A client's first message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    /// A ClientHello, as with `sslnegotiation=direct`.
    DirectTls,
    /// It asks whether it may start TLS.
    SslRequest,
    /// It asks for GSSAPI's encryption, and if that is refused opens again.
    GssEncRequest,
    /// It cancels another connection's query, with a message of this length.
    CancelRequest(usize),
}

/// Why a client is turned away.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Refusal {
    #[error("this server takes only connections with TLS; connect with sslmode=require")]
    NoTls,
    #[error("unencrypted data came behind the request for encryption")]
    UnencryptedData,
    #[error("this port speaks the PostgreSQL protocol")]
    NotPostgres,
    #[error("too many connections")]
    TooManyConnections,
}

/// `None` if more of `bytes` must come first.
pub fn parse(bytes: &[u8]) -> Result<Option<Opening>, Refusal> {
    let (len, code) = match *bytes {
        [TLS_HANDSHAKE, ..] => return Ok(Some(Opening::DirectTls)),
        [1..=u8::MAX, ..] => return Err(Refusal::NotPostgres),
        [a, b, c, d, e, f, g, h, ..] => (
            u32::from_be_bytes([a, b, c, d]) as usize,
            u32::from_be_bytes([e, f, g, h]),
        ),
        _ => return Ok(None),
    };
    match (code, len) {
        // Someone on the path may have added it, to have it pass for encrypted (CVE-2021-23214).
        (SSL_REQUEST | GSSENC_REQUEST, HEADER_LEN) if bytes.len() > len => {
            Err(Refusal::UnencryptedData)
        }
        (SSL_REQUEST, HEADER_LEN) => Ok(Some(Opening::SslRequest)),
        (GSSENC_REQUEST, HEADER_LEN) => Ok(Some(Opening::GssEncRequest)),
        (CANCEL_REQUEST, _) if CANCEL_LEN.contains(&len) => {
            Ok((bytes.len() >= len).then_some(Opening::CancelRequest(len)))
        }
        // A StartupMessage has the protocol's version there.
        _ if matches!(code >> 16, 2 | 3) => Err(Refusal::NoTls),
        _ => Err(Refusal::NotPostgres),
    }
}

impl Refusal {
    /// The ErrorResponse that says so.
    pub fn to_message(self) -> Vec<u8> {
        let sql_state = match self {
            Self::NoTls => "28000",
            Self::UnencryptedData | Self::NotPostgres => "08P01",
            Self::TooManyConnections => "53300",
        };
        let fields = format!("SFATAL\0VFATAL\0C{sql_state}\0M{self}\0\0");
        let len = (4 + fields.len() as u32).to_be_bytes();
        [b"E", &len[..], fields.as_bytes()].concat()
    }
}

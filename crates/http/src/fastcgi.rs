//! A client of FastCGI 1.0's responder role, which carries CGI 1.1 (RFC 3875).

mod head;
mod origin;
mod params;
mod record;

pub use origin::Connection;
pub use params::Params;

//! Leaves out quinn's reserved transport parameter. nginx reads only the low 16 bits of its random
//! ID, so it mistakes one in a few thousand for a real parameter, and refuses the connection.

use quinn::crypto::{ClientConfig, Session, rustls::QuicClientConfig};
use quinn::{ConnectError, Side};
use quinn_proto::transport_parameters::TransportParameters;
use std::sync::Arc;

pub struct WithoutGrease(pub Arc<QuicClientConfig>);

impl ClientConfig for WithoutGrease {
    fn start_session(
        self: Arc<Self>,
        version: u32,
        name: &str,
        parameters: &TransportParameters,
    ) -> Result<Box<dyn Session>, ConnectError> {
        let mut bytes = Vec::new();
        parameters.write(&mut bytes);
        let known = TransportParameters::read(Side::Server, &mut &bytes[..]);
        let known = known.expect("quinn reads its own parameters");
        self.0.clone().start_session(version, name, &known)
    }
}

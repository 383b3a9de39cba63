//! What an open connection costs.

use super::*;
use crate::flow::resident_bytes;

#[test]
fn an_idle_connection_takes_under_10_kb() {
    const COUNT: usize = 400;
    let server = Setup::site("timeouts.idle = '10m'", "").start();
    let first = Quic::connect(&Tls::new(), server.address);
    let visit = |count| -> Vec<_> {
        let connections = (0..count).map(|_| first.connect_again());
        connections.inspect(assert_welcomes).collect()
    };
    let _warm = visit(100);
    let before = resident_bytes(&server);
    let _idle = visit(COUNT);
    let each = resident_bytes(&server).saturating_sub(before) / COUNT;
    assert!(each < 10_000, "{each}");
}

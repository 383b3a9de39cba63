//! A reloaded configuration is outside `limits.memory`, like the first.

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;

#[test]
fn a_configuration_that_grows_costs_no_client_its_connection() {
    let backend = HttpBackend::new(Protocol::Http);
    let site = format!("to = '{}'\n#routes", backend.url());
    let server = Setup::site("limits.memory = '16MiB'", &site).start();
    let mut connection = Version::Http1.connect(&server);
    let (mut front, mut back) = (connection.send(&Message::get("/")), backend.accept());

    let text = "x".repeat(1 << 20);
    let route = |number| format!("[[site.route]]\npath = '/{number}'\nreply = '{text}'\n");
    server.edit("#routes", &(0..6).map(route).collect::<String>());
    for _ in 0..2 {
        server.reload();
        assert!(server.metric("memory_bytes") < 4 << 20);
    }
    back.respond(&Message::ok("done"));
    assert_eq!(front.response().text(), "done");
    assert_eq!(server.metric("shed_connections_total"), 0);
}

//! Password files as `htpasswd` and OpenSSL write them, and curl as the client.

use crate::program::{Program, run};
use crate::support::*;

#[test]
fn each_kind_of_hash_takes_its_password_and_no_other() {
    const PASSWORD: &str = "p:ss wörd, longer than an MD5 digest";
    for writer in [
        "htpasswd -nbB -C 4 ann",
        "htpasswd -nbm ann",
        "htpasswd -nbs ann",
        "htpasswd -nb2 ann",
        "htpasswd -nb5 -r 1000 ann",
        "sh -c 'echo ann:$(openssl passwd -1 \"$0\")'",
    ] {
        let setup = Setup::site("", "reply = 'in'\nbasic_auth = 'users'");
        let line = Program::start(&setup.path(""), &format!("{writer} '{PASSWORD}'"));
        let server = setup.file("users", line.finish().succeeds()).start();
        let url = format!("https://localhost:{}/", server.address.port());
        let fetch = |password: &str| {
            run(
                &server,
                &format!("curl -4 -sS --cacert ca.pem -u 'ann:{password}' {url}"),
            )
        };
        assert_eq!(
            fetch(&format!("{PASSWORD}.")),
            "401 Unauthorized\n",
            "{writer}"
        );
        assert_eq!(fetch(PASSWORD), "in", "{writer}");
    }
}

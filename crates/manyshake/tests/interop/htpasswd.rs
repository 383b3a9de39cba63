//! Password files as `htpasswd` and OpenSSL write them, and curl as the client.

use crate::program::{Program, run};
use crate::support::http::{Message, Version};
use crate::support::*;
use base64ct::{Base64, Encoding};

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

#[test]
fn md5_hashes_agree_with_openssl_at_each_length_of_password_and_salt() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = |len| (0..len).map(|_| rng.alphanumeric()).collect::<String>();
    let setup = Setup::site("", "reply = 'in'\nbasic_auth = 'users'");
    let (mut users, mut logins) = (String::new(), Vec::new());
    for (number, len) in (0..=18).chain([31, 32, 33, 64, 127, 255]).enumerate() {
        let (kind, salt, password) = (["1", "apr1"][number % 2], text(1 + len % 8), text(len));
        let line = format!("openssl passwd -{kind} -salt {salt} '{password}'");
        let hash = Program::start(&setup.path(""), &line).finish().succeeds();
        users += &format!("{number}:{hash}");
        logins.push(format!("{number}:{password}"));
    }
    let server = setup.file("users", users).start();
    let mut connection = Version::Http1.connect(&server);
    for login in logins {
        let statuses = [format!("{login}."), login.clone()].map(|login| {
            let value = format!("Basic {}", Base64::encode_string(login.as_bytes()));
            let request = Message::get("/").field("authorization", &value);
            connection.fetch(&request).status
        });
        assert_eq!(statuses, [401, 200], "{login}");
    }
}

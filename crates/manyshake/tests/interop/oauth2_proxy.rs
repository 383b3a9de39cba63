//! `forward_auth` with oauth2-proxy, from the first visit to signing out.

use crate::program::Program;
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::os::unix::net::UnixStream;

/// Its form for passwords stands in for a provider, which is never asked.
const FLAGS: &str = "--provider=github --client-id=a --client-secret=b --email-domain='*' \
    --cookie-secret=0123456789abcdef --htpasswd-file=users --reverse-proxy --set-xauthrequest \
    --skip-auth-route='^/public/'";

#[test]
fn a_user_signs_in_and_out() {
    let hash = bcrypt::hash("secret", 4).unwrap();
    let files = Setup::new().file("users", format!("ann:{hash}\n"));
    let (socket, root) = (files.path("auth.sock"), env!("CARGO_MANIFEST_DIR"));
    let service = format!("http://unix:{}", socket.display());
    let line = format!(
        "{root}/../../target/oauth2-proxy/bin/oauth2-proxy {FLAGS} --http-address=unix://{}",
        socket.display()
    );
    let mut program = Program::start(&files.path(""), &line);
    program.wait_until("it listens", |_| UnixStream::connect(&socket).is_ok());
    let backend = HttpBackend::new(Protocol::Http)
        .answer(|request| Message::ok(request.fields.all("x-auth-request-user").concat()));
    let site = format!(
        "to = '{}'\n[site.forward_auth]\nurl = '{service}:/oauth2/auth'\ncopy = 'X-Auth-Request-User'\n\
        sign_in = '/oauth2/sign_in?rd=${{request.url}}'\n\
        [[site.route]]\npath = '/oauth2/'\nto = '{service}'\nforward_auth = false",
        backend.url()
    );
    let server = Setup::site("", &site).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        let forged = |target| Message::get(target).field("x-auth-request-user", "root");
        let public = client.fetch(&forged("/public/a"));
        assert_eq!((public.status, public.text()), (200, ""));
        assert_eq!(client.fetch(&Message::post("/app")).status, 302);
        assert_eq!(client.fetch(&forged("/public/../app")).status, 400);

        let refusal = client.fetch(&forged("/app?a=1&b=2").field("x-forwarded-uri", "/public/a"));
        let sign_in = refusal.fields.get("location").unwrap();
        let form =
            Message::post(sign_in).field("content-type", "application/x-www-form-urlencoded");
        let welcome = client.fetch(&form.body("username=ann&password=secret"));
        assert_eq!(welcome.fields.get("location"), Some("/app?a=1&b=2"));

        let cookie = |response: &Message| {
            let last = *response.fields.all("set-cookie").last().unwrap();
            last.split(';').next().unwrap().to_owned()
        };
        let inside = client.fetch(&forged("/app").field("cookie", cookie(&welcome)));
        assert_eq!((inside.status, inside.text()), (200, "ann"));
        let goodbye =
            client.fetch(&Message::get("/oauth2/sign_out").field("cookie", cookie(&welcome)));
        assert_eq!(
            client
                .fetch(&forged("/app").field("cookie", cookie(&goodbye)))
                .status,
            302
        );
    }
    drop(program);
    assert_eq!(
        Version::Http1
            .fetch(&server, &Message::get("/public/a"))
            .status,
        502
    );
}

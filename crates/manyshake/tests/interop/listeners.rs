//! curl on a port without TLS, and psql and PostgreSQL on either side of `tls = "postgres"`.

use crate::program::{Program, run};
use crate::support::*;
use std::fs;

#[test]
fn curl_speaks_each_version_without_tls() {
    let config = "[[site]]\nlisten = '127.0.0.1:0'\ntls = false\nreply = 'version '";
    let server = Setup::new().config(config).start();
    // With --http2 it asks for an upgrade, which is declined.
    for (flag, version) in [
        ("--http1.1", "1.1"),
        ("--http2", "1.1"),
        ("--http2-prior-knowledge", "2"),
    ] {
        let line = format!(
            "curl -sS {flag} -w '%{{http_version}}' http://{}/",
            server.address
        );
        assert_eq!(run(&server, &line), format!("version {version}"));
    }
}

#[test]
fn psql_queries_and_cancels_through_tls_and_is_refused_without() {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is not installed");
    let programs = versions
        .flatten()
        .map(|it| it.path().join("bin"))
        .max()
        .unwrap();
    let (programs, folder) = (programs.display(), tempfile::tempdir().unwrap());
    let path = folder.path().display();
    // It refuses to run as root.
    let user = match machine::is_root() {
        true => "setpriv --reuid nobody --regid nogroup --clear-groups",
        false => "",
    };
    let prepare = format!(
        "sh -c 'chmod 777 . && echo secret >password && \
         {user} {programs}/initdb -N -U me -A scram-sha-256 --pwfile password --no-locale data'"
    );
    Program::start(folder.path(), &prepare).finish().succeeds();
    let line = format!("{user} {programs}/postgres -D data -k {path} -h '' -F");
    let mut postgres = Program::start(folder.path(), &line);
    postgres.wait_until("it serves", |it| it.stderr().contains("ready to accept"));

    let site =
        format!("listen = '127.0.0.1:0'\ntls = 'postgres'\nto = 'unix:{path}/.s.PGSQL.5432'");
    let server = Setup::site("", &site).start();
    let psql = |options: &str, query: &str| {
        let port = server.address.port();
        let to = format!(
            "host=localhost hostaddr=127.0.0.1 port={port} user=me password=secret dbname=postgres {options}"
        );
        Program::start(
            &server.path(""),
            &format!("{programs}/psql -XAt '{to}' -c \"{query}\""),
        )
    };
    for options in [
        "sslmode=require",
        "sslmode=verify-full sslrootcert=ca.pem",
        "sslmode=allow",
    ] {
        let output = psql(options, "select repeat('ab', 500000)")
            .finish()
            .succeeds();
        assert_same(output.trim().as_bytes(), "ab".repeat(500_000).as_bytes());
    }
    psql("sslmode=disable", "select 1")
        .finish()
        .fails(2, &["connect with sslmode=require"]);

    let sleeper = psql("sslmode=require", "select pg_sleep(600)");
    let asleep = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    wait_until("the query runs", || {
        psql("sslmode=require", asleep).finish().succeeds() == "1\n"
    });
    sleeper.signal("INT");
    assert_contains(
        &sleeper.finish().stderr,
        "canceling statement due to user request",
    );
    postgres.signal("QUIT");
    postgres.finish();
}

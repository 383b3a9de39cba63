//! Values in the configuration that come from environment variables.

use crate::support::http::{HttpBackend, Message, Version};
use crate::support::*;

fn check(variables: &str, toml: &str) -> Outcome {
    let setup = Setup::new().after(&format!("export {variables}"));
    setup.config(toml).run("check")
}

#[test]
fn strings_numbers_booleans_and_lists_come_from_variables() {
    let report = check(
        "PORT=4443 MORE='127.0.0.1:1, 127.0.0.1:2\n127.0.0.1:3' NONE= N=3 OFF=false NAME=7",
        r#"listen = ["127.0.0.1:${PORT}", "${MORE[@]}", "${NONE[@]}", "${UNSET[@]:-127.0.0.1:4}"]
        admin = "${NONE:-127.0.0.1}:${UNSET:-9}"
        workers = "${N}"
        tickets = "${OFF}"
        [[site]]
        names = "${NAME}"
        to = [{ url = "http://127.0.0.1:${N}", weight = "${N}" }]
        via = "${UNSET:-true}""#,
    );
    let report = report.succeeds();
    let listed = report.lines().filter(|line| line.starts_with("listen"));
    let ports: Vec<_> = listed.filter_map(|line| line.rsplit(':').next()).collect();
    assert_eq!(ports, ["4443", "1", "2", "3", "4"]);
    for part in [
        "127.0.0.1:9\n",
        "workers  3\n",
        "site     7 ",
        "http://127.0.0.1:3",
    ] {
        assert_contains(&report, part);
    }
}

#[test]
fn a_value_is_never_read_as_toml_or_expanded_again() {
    const VALUE: &str = r#"a" }, via = false # \u0041 ''' ${OTHER} $${"#;
    let backend = HttpBackend::saying("");
    let site = format!(
        "to = '{}'\n# ${{UNSET}}\nresponse_headers.set = {{ a = \"${{VALUE}}\", b = '$${{VALUE}} $5 $$' }}",
        backend.url()
    );
    let setup = Setup::site("", &site).file("value", VALUE);
    let server = setup.after("export VALUE=\"$(cat value)\"").start();
    let response = Version::Http1.fetch(&server, &Message::get("/"));
    assert_eq!(response.fields.get("a"), Some(VALUE));
    assert_eq!(response.fields.get("b"), Some("${VALUE} $5 $$"));
}

#[test]
fn an_error_gives_the_line_and_the_variable_and_never_its_value() {
    for (toml, hint) in [
        ("\nadmin = '${UNSET}'", "UNSET is not set"),
        ("\nlisten = '${UNSET[@]}'", "write ${UNSET[@]:-default}"),
        ("\nadmin = '${SECRET'", "${NAME:-default}"),
        ("\nadmin = '${SECRET:=x}'", "${NAME:-default}"),
        ("\nadmin = '${UNSET:-${SECRET}}'", "${NAME:-default}"),
        ("\nlisten = 'a${SECRET[@]}'", "whole string"),
        ("\nlisten = '${SECRET[@]}'", "comes from $SECRET"),
        ("\nworkers = '${SECRET}'", "comes from $SECRET"),
        ("\nprovider = '${SECRET}'", "`${SECRET}`"),
        ("\ntickets = '${SECRET}'", "boolean"),
        ("\ntickets = '${QUOTED}'", "$QUOTED"),
        ("\ntimeouts = '${SECRET}'", "$SECRET"),
        ("\nuser = '${SECRET}'", "no user `${SECRET}`"),
        ("[[site]]\ncert = 'tls/${SECRET}.pem'", "tls/${SECRET}.pem"),
        ("\nadmin = '${BINARY}'", "not UTF-8"),
    ] {
        let variables = r#"SECRET=Hunter2 QUOTED='"Hunter2\' BINARY="$(printf 'Hunter2\377')""#;
        let outcome = check(variables, toml);
        outcome.fails(1, &["config.toml:2:", hint]);
        let log = outcome.stderr.to_lowercase();
        assert!(!log.contains("hunter2"), "{log}");
    }
}

//! The `ssl_*` directives of a server.

use crate::document::{Settings, Value};
use crate::notes::Problem;
use crate::scope::{Context, Scope};

pub fn tls_settings(context: &Context<'_>, scope: &Scope<'_>) -> Result<Settings, Problem> {
    let mut settings = Settings::default();
    let mut files = vec![
        ("ssl_certificate", "cert"),
        ("ssl_certificate_key", "key"),
        ("ssl_password_file", "key_password_file"),
        ("ssl_stapling_file", "ocsp"),
    ];
    if let Some(verify) = scope.unless_off("ssl_verify_client") {
        match verify.arg(0) {
            _ if scope.get("ssl_client_certificate").is_none() => {
                return Err(verify.problem(
                    "clients' certificates are checked only against `ssl_client_certificate`",
                ));
            }
            "on" => {}
            "optional" => settings.set("client_cert", "optional"),
            _ => return Err(verify.problem("a client's certificate is always verified")),
        }
        let depth = scope.get("ssl_verify_depth");
        let problem = depth
            .unwrap_or(verify)
            .problem("a client's chain may have any depth, if it ends at `client_ca`");
        // A greater one is written to let chains in, not to keep them out.
        if depth.is_some_and(|it| ["0", "1"].contains(&it.arg(0))) {
            return Err(problem);
        }
        context.notes.differs(problem);
        files.extend([
            ("ssl_client_certificate", "client_ca"),
            ("ssl_crl", "client_crl"),
        ]);
    }
    for (theirs, ours) in files {
        let paths = scope.list(&[theirs]).into_iter().map(|it| context.file(it));
        let paths = paths.collect::<Result<Vec<_>, _>>()?;
        if !paths.is_empty() {
            settings.set(ours, Value::several(paths));
        }
    }
    if settings.get("cert").is_none() && !scope.is_on("ssl_reject_handshake") {
        let text = "this server has no `ssl_certificate`, so it gets a self-signed one; \
            give it `cert` and `key`, or add [acme]";
        context.notes.differs(scope.own().problem(text));
    }
    if scope
        .get("ssl_protocols")
        .is_some_and(|it| it.args == ["TLSv1.3"])
    {
        settings.set("tls_min_version", "1.3");
    }
    Ok(settings)
}

//! `access_log` and `log_format`.

use crate::document::Settings;
use crate::scope::{Context, Scope};
use crate::syntax::Directive;
use manyshake_accesslog::{Escape, Format};

const SPECIFIERS: [(&str, &str); 30] = [
    ("body_bytes_sent", "%B"),
    ("bytes_sent", "%O"),
    ("host", "%V"),
    ("msec", "%{end:sec}t.%{end:msec_frac}t"),
    ("remote_addr", "%h"),
    ("remote_port", "%{remote}p"),
    ("remote_user", "%u"),
    ("request", "%r"),
    ("request_completion", "%{request-completion}x"),
    ("request_id", "%{request-id}x"),
    ("request_length", "%I"),
    ("request_method", "%m"),
    ("request_time", "%{duration}x"),
    ("request_uri", "%U%q"),
    ("server_addr", "%A"),
    ("server_name", "%v"),
    ("server_port", "%p"),
    ("server_protocol", "%H"),
    ("ssl_cipher", "%{ssl.cipher}x"),
    ("ssl_protocol", "%{ssl.protocol-version}x"),
    ("ssl_server_name", "%{ssl.server-name}x"),
    ("status", "%s"),
    ("time_iso8601", "%{%Y-%m-%dT%H:%M:%S%z}t"),
    ("time_local", "%{%d/%b/%Y:%H:%M:%S %z}t"),
    ("upstream_addr", "%{backend}x"),
    ("upstream_connect_time", "%{backend-connect-time}x"),
    ("upstream_header_time", "%{backend-first-byte-time}x"),
    ("upstream_response_time", "%{backend-time}x"),
    ("upstream_status", "%{backend-status}x"),
    ("uri", "%U"),
];

/// We have one log, which becomes that of the first server that has one.
pub fn translate(context: &Context<'_>, servers: &[Scope<'_>], settings: &mut Settings) {
    let all = servers.iter().flat_map(|scope| {
        scope
            .list(&["access_log"])
            .into_iter()
            .map(move |it| (scope, it))
    });
    let (files, others): (Vec<_>, Vec<_>) = (all.filter(|(_, it)| it.arg(0) != "off"))
        .partition(|(_, it)| !it.arg(0).starts_with("syslog:") && !it.arg(0).contains('$'));
    for (_, log) in others {
        context
            .notes
            .missing(log.problem("`access_log`: the log is one file, or standard output"));
    }
    let Some(&(scope, first)) = files.first() else {
        return;
    };
    for (_, log) in files
        .iter()
        .filter(|(_, it)| it.args != first.args || it.option("if").is_some())
    {
        context
            .notes
            .differs(log.problem(format!("every request is logged, in {}", first.arg(0))));
    }
    let is_stdout = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].contains(&first.arg(0));
    settings.set(
        "log.access",
        if is_stdout {
            "-".into()
        } else {
            context.path(first.arg(0))
        },
    );
    let mut formats = scope.0.iter().flat_map(|block| block.all("log_format"));
    if let Some(format) = formats.find(|it| it.arg(0) == first.arg(1)) {
        let line = line(context, format);
        let escape = (format.option("escape") == Some("json")).then_some(Escape::Json);
        if Format::compile(&line, escape).is_err() {
            return context
                .notes
                .missing(format.problem("`log_format`: the log has the combined format"));
        }
        settings.set("log.format", line);
        escape
            .into_iter()
            .for_each(|_| settings.set("log.escape", "json"));
    }
}

fn line(context: &Context<'_>, format: &Directive) -> String {
    let words = format
        .args
        .iter()
        .skip(1)
        .filter(|it| !it.starts_with("escape="));
    let text = words.map(|it| it.replace('%', "%%")).collect::<String>();
    let mut pieces = text.split('$');
    let mut line = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = crate::text::split_variable(piece);
        let header = |start, kind| {
            Some(format!(
                "%{{{}}}{kind}",
                name.strip_prefix(start)?.replace('_', "-")
            ))
        };
        let known = SPECIFIERS
            .iter()
            .find(|(theirs, _)| *theirs == name)
            .map(|it| it.1.into());
        line += &known
            .or(header("http_", 'i'))
            .or(header("sent_http_", 'o'))
            .unwrap_or_else(|| {
                context
                    .notes
                    .missing(format.problem(format!("${name} is logged as a hyphen")));
                "-".into()
            });
        line += rest;
    }
    line
}

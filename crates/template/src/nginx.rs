//! nginx's variables, which an operator may paste, and what stands for them here.

use crate::LITERAL_DOLLAR;

const EQUIVALENTS: [(&str, &str); 35] = [
    ("args", "${request.query}"),
    ("binary_remote_addr", "${client.address}"),
    ("content_length", "${header.content-length}"),
    ("content_type", "${header.content-type}"),
    ("document_uri", "${request.path}"),
    ("host", "${request.host}"),
    ("http_host", "${request.authority}"),
    ("msec", "${time.unix}"),
    ("proxy_add_x_forwarded_for", "${client.forwarded_for}"),
    ("proxy_protocol_addr", "${client.peer}"),
    ("proxy_protocol_port", "${client.port}"),
    ("query_string", "${request.query}"),
    ("realip_remote_addr", "${client.peer}"),
    ("remote_addr", "${client.address}"),
    ("remote_port", "${client.port}"),
    ("remote_user", "${client.user}"),
    (
        "request",
        "${request.method} ${request.url} ${request.protocol}",
    ),
    ("request_id", "${request.id}"),
    ("request_method", "${request.method}"),
    ("request_uri", "${request.url}"),
    ("scheme", "${request.scheme}"),
    ("server_name", "${server.name}"),
    ("server_port", "${server.port}"),
    ("server_protocol", "${request.protocol}"),
    ("ssl_alpn_protocol", "${tls.alpn}"),
    ("ssl_cipher", "${tls.cipher}"),
    ("ssl_client_cert", "${tls.client.certificate}"),
    ("ssl_client_fingerprint", "${tls.client.fingerprint}"),
    ("ssl_client_i_dn", "${tls.client.issuer}"),
    ("ssl_client_s_dn", "${tls.client.subject}"),
    ("ssl_client_verify", "${tls.client.verify}"),
    ("ssl_curve", "${tls.group}"),
    ("ssl_protocol", "${tls.version}"),
    ("ssl_server_name", "${tls.server_name}"),
    ("uri", "${request.path}"),
];

/// Those with no equivalent, but with something to do instead.
const ADVICE: [(&str, &str); 6] = [
    (
        "connection_upgrade",
        "leave it out: WebSocket needs no header",
    ),
    ("https", "write ${request.scheme}, which is https or http"),
    ("is_args", "write ${request.url}, or ?${request.query}"),
    ("proxy_host", "write the backend's name"),
    ("ssl_client_escaped_cert", "write ${tls.client.certificate}"),
    ("ssl_client_raw_cert", "write ${tls.client.certificate}"),
];

const OTHERS: &str = "body_bytes_sent bytes_sent connection connection_requests connection_time \
    date_gmt date_local document_root gzip_ratio hostname http2 http3 invalid_referer limit_rate \
    nginx_version pid proxy_port realip_remote_port realpath_root request_body request_body_file \
    request_completion request_filename request_length request_time server_addr status \
    time_iso8601 time_local";

const OTHER_FAMILIES: [&str; 7] = [
    "fastcgi_",
    "geoip_",
    "geoip2_",
    "proxy_protocol_",
    "sent_http_",
    "ssl_",
    "upstream_",
];

/// What to write for the variable `name` of nginx, which has no `$` here. `$1` is one too.
pub fn nginx_equivalent(name: &str) -> Option<String> {
    if let Some((_, ours)) = EQUIVALENTS.iter().find(|(theirs, _)| *theirs == name) {
        return Some((*ours).into());
    }
    match name.split_once('_') {
        Some((_, "")) => None,
        Some(("http", header)) => Some(format!("${{header.{}}}", header.replace('_', "-"))),
        Some(("arg", argument)) => Some(format!("${{query.{argument}}}")),
        Some(("cookie", cookie)) => Some(format!("${{cookie.{cookie}}}")),
        _ => matches!(name.as_bytes(), [b'1'..=b'9']).then(|| format!("${{match.{name}}}")),
    }
}

/// The error for `$name`, if that is nginx's. Any other, as in `$filter`, is plain text.
pub fn mistake(name: &str) -> Option<String> {
    let is_other = OTHERS.split(' ').any(|other| other == name)
        || OTHER_FAMILIES.iter().any(|start| name.starts_with(start));
    let advice = ADVICE.iter().find(|(theirs, _)| *theirs == name);
    let advice = match (nginx_equivalent(name), advice) {
        (Some(ours), _) => format!("write {ours}"),
        (_, Some((_, advice))) => (*advice).into(),
        _ if is_other => "we have none like it, and ours look like ${client.address}".into(),
        _ => return None,
    };
    Some(format!(
        "${name} is a variable of nginx; {advice} (for a literal $, write {LITERAL_DOLLAR}{name})"
    ))
}

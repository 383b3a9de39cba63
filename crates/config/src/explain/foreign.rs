//! What the settings of nginx, HAProxy and Caddy are called here.

/// Their names, and advice that starts with ours.
#[rustfmt::skip]
const NAMES: &[(&str, &str)] = &[
    ("proxy_pass upstream upstreams backend backends default_backend reverse_proxy proxy target",
     "`to` names a site's or a route's backends"),
    ("use_backend location locations acl",
     "`route`, written as [[site.route]] with a `path` or a `when`, chooses among backends"),
    ("server servers frontend vhost",
     "`site`, written as [[site]], is a virtual server, and `to` names its backends"),
    ("grpc_pass",
     "`to` takes h2c://HOST:PORT for gRPC"),
    ("fastcgi_pass php_fastcgi fcgi_app use_fcgi_app",
     "`to` takes fastcgi://HOST:PORT, with a `root` beside it"),
    ("fastcgi_param fastcgi_params",
     "`fastcgi.params` sets a script's parameters"),
    ("fastcgi_index",
     "`fastcgi.index` names the script for a folder"),
    ("server_name server_names name domain domains hostname hosts",
     "`names` has a site's host names"),
    ("bind port address",
     "`listen` takes an address or a port, at the top of the file or in a site"),
    ("default_server",
     "`site` tables are in order, and the first on an address is its default"),
    ("ssl",
     "`tls` is on unless it is set to false"),
    ("ssl_preread",
     "`tls = \"passthrough\"` chooses a site by the name in the ClientHello"),
    ("mode stream",
     "`to` decides: http://HOST:PORT proxies HTTP, and HOST:PORT passes bytes through"),
    ("ssl_certificate crt certificate crt_list",
     "`cert` names a site's certificates"),
    ("ssl_certificate_key private_key",
     "`key` names the private key, if `cert` does not hold it"),
    ("ssl_password_file",
     "`key_password_file` holds a key's password"),
    ("ssl_protocols ssl_min_ver",
     "`tls_min_version` is \"1.2\" or \"1.3\""),
    ("ssl_ciphers ciphers ciphersuites ssl_default_bind_ciphers",
     "`tls_suites` lists the cipher suites"),
    ("ssl_ecdh_curve curves",
     "`tls_groups` lists the key exchanges"),
    ("ssl_client_certificate ca_file",
     "`client_ca` names the authorities for clients, and `backend_ca` those for backends"),
    ("ssl_verify_client verify",
     "`client_cert` is \"required\" or \"optional\", beside a `client_ca`"),
    ("ssl_crl crl_file",
     "`client_crl` names the revocation lists"),
    ("ssl_stapling ssl_stapling_file",
     "`ocsp` names the responses to staple"),
    ("ssl_session_tickets ssl_session_cache no_tls_tickets",
     "`tickets` turns resumption on and off"),
    ("ssl_session_ticket_key tls_ticket_keys",
     "`ticket_key` names the key that servers share"),
    ("ssl_early_data allow_0rtt",
     "`early_data` turns 0-RTT on"),
    ("ssl_reject_handshake strict_sni",
     "`refuse_unknown_names` refuses the names that no site has"),
    ("http2",
     "`alpn` has h2 by default"),
    ("quic",
     "`http3` is on by default"),
    ("proxy_ssl_trusted_certificate proxy_ssl_verify",
     "`backend_ca` names who may vouch for an https:// backend"),
    ("proxy_ssl_name proxy_ssl_server_name sni verifyhost",
     "`backend_name` is the name that an https:// backend must have"),
    ("proxy_ssl_certificate proxy_ssl_certificate_key",
     "`backend_cert` and `backend_key` are shown to a backend"),
    ("proxy_set_header set_header header_up http_request",
     "`request_headers.set` sets a request's headers"),
    ("add_header expires header_down more_set_headers http_response",
     "`response_headers.set` sets a response's headers"),
    ("proxy_hide_header del_header",
     "`response_headers.remove` and `request_headers.remove` drop headers"),
    ("forwardfor",
     "`forwarding_headers` is on by default"),
    ("set_real_ip_from real_ip_header",
     "`trusted_proxies` lists whose X-Forwarded-For counts"),
    ("proxy_protocol accept_proxy send_proxy_v2",
     "`accept_proxy_from` lists who sends us a PROXY header, and `send_proxy` sends one"),
    ("alias document_root file_server",
     "`root` is the folder that a route's path stands for"),
    ("autoindex browse",
     "`listing = true` lists folders"),
    ("return redir",
     "`redirect` sends clients elsewhere, and `reply` answers by itself"),
    ("respond",
     "`reply` answers with a fixed status or text"),
    ("replace_path set_path handle_path",
     "`rewrite` changes the path"),
    ("proxy_redirect proxy_cookie_path proxy_cookie_domain",
     "`rewrite.map_back` maps a backend's addresses back"),
    ("proxy_cookie_flags",
     "`response_cookies` adds flags to a backend's cookies"),
    ("limit_except if method",
     "`when` puts conditions on a route, as in when.method = \"POST\""),
    ("auth_basic auth_basic_user_file userlist",
     "`basic_auth` names a password file"),
    ("auth_request auth_request_set",
     "`forward_auth` asks a service about each request"),
    ("limit_req limit_req_zone stick_table",
     "`rate_limit` takes a rate such as \"10/s\""),
    ("client_max_body_size",
     "`max_body_bytes` limits a request's body"),
    ("large_client_header_buffers",
     "`max_header_bytes` limits a request's head"),
    ("http2_max_concurrent_streams",
     "`max_streams` limits the requests on one connection"),
    ("proxy_buffering proxy_request_buffering http_buffer_request",
     "`buffer = true` spools whole bodies"),
    ("gzip gzip_types gzip_comp_level gzip_min_length brotli zstd compression encode",
     "`compress = true` compresses responses"),
    ("gzip_static brotli_static",
     "`root` serves precompressed files by itself"),
    ("error_page errorfile errorfiles",
     "`error_pages` names a file for each status"),
    ("access_by_lua_file content_by_lua_file lua_load lua js_import",
     "`script` names a Lua file"),
    ("least_conn leastconn ip_hash lb_policy",
     "`balance` is \"least-connections\", or a table such as { hash = \"client.address\" }"),
    ("sticky cookie",
     "`sticky_cookie` binds a client to a backend"),
    ("check httpchk http_check inter max_fails fail_timeout",
     "`health_check` checks backends; without it, one that fails is set aside by itself"),
    ("slowstart",
     "`slow_start` eases a backend in"),
    ("max_conns",
     "`to` takes tables, as in { url = \"…\", max_requests = 100 }"),
    ("worker_connections maxconn",
     "`limits.connections` limits clients, and `max_requests` in a `to` limits a backend"),
    ("worker_processes nbthread nbproc",
     "`workers` is the number of threads"),
    ("timeout",
     "`timeouts` is a table, as in timeouts.idle = \"60s\""),
    ("proxy_connect_timeout timeout_connect",
     "`timeouts.connect` limits the wait for a backend's connection"),
    ("proxy_read_timeout fastcgi_read_timeout timeout_server",
     "`timeouts.first_byte` limits the wait for a response, and `timeouts.idle` a pause in it"),
    ("keepalive_timeout proxy_timeout timeout_client timeout_tunnel timeout_http_keep_alive",
     "`timeouts.idle` limits a silence"),
    ("client_header_timeout timeout_http_request",
     "`timeouts.request_head` limits the wait for a request's head"),
    ("client_body_timeout",
     "`timeouts.request_body` limits a pause in a request's body"),
    ("send_timeout",
     "`timeouts.send` limits a client that reads nothing"),
    ("worker_shutdown_timeout hard_stop_after",
     "`timeouts.shutdown` limits a shutdown"),
    ("access_log httplog",
     "`log.access` names the access log"),
    ("log_format",
     "`log.format` is the access log's format"),
    ("error_log",
     "`log.level` sets what goes to standard error"),
    ("stub_status stats",
     "`admin` is the address of the status page and the metrics"),
    ("resolver resolvers",
     "`resolve_interval` says how often the system's resolver is asked again"),
    ("import",
     "`include` reads sites from other files"),
];

/// What to write in place of `name`. Hyphens count as underscores.
pub fn advice(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase().replace('-', "_");
    let found = (NAMES.iter()).find(|(names, _)| names.split(' ').any(|own| own == name));
    found.map(|(_, advice)| *advice)
}

/// Likewise for a whole line of theirs, such as `timeout connect 5s` or `option httpchk`.
pub fn advice_for_line(line: &str) -> Option<&'static str> {
    let mut words = line
        .split([' ', '\t', ';', '\r'])
        .filter(|word| !word.is_empty());
    let (first, second) = (words.next()?, words.next().unwrap_or_default());
    match first {
        _ if second.starts_with('=') && first != "location" => None,
        "option" => advice(second),
        _ => advice(&format!("{first}_{second}")).or(advice(first)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::{TABLES, has};
    use super::*;
    use crate::Config;

    #[test]
    fn their_names_are_not_ours_and_the_advice_starts_with_one_that_is() {
        let is_ours = |name: &str| TABLES.iter().any(|table| has::<Config>(table, name));
        for (names, advice) in NAMES {
            let ours = advice[1..].split(['`', ' ']).next().unwrap();
            assert!(is_ours(ours), "{ours}");
            for name in names.split(' ') {
                assert!(!is_ours(name), "{name}");
                assert_eq!(super::advice(name), Some(*advice));
            }
        }
    }
}

//! What becomes of each directive. One that is not listed here closes the block that it is in.

use crate::notes::{Notes, Problem, Severity};
use crate::syntax::Directive;
use std::collections::HashMap;

/// Some other module reads these. A star stands for any start.
const TRANSLATED: &str = "access_log add_header alias allow auth_basic auth_basic_user_file \
    auth_request auth_request_set autoindex break brotli client_body_timeout client_max_body_size \
    default_type deny error_page expires fastcgi_index fastcgi_param fastcgi_pass \
    fastcgi_split_path_info grpc_pass grpc_set_header gzip gzip_types hash http if index internal \
    ip_hash least_conn limit_except limit_req limit_req_dry_run limit_req_zone listen location \
    log_format map proxy_cookie_domain proxy_cookie_flags proxy_cookie_path proxy_method \
    proxy_pass proxy_pass_request_body proxy_pass_request_headers proxy_protocol proxy_redirect \
    proxy_set_header proxy_timeout real_ip_header real_ip_recursive return rewrite root satisfy \
    server server_name set set_real_ip_from ssl ssl_certificate ssl_certificate_key \
    ssl_client_certificate ssl_crl ssl_password_file ssl_preread ssl_protocols \
    ssl_reject_handshake ssl_stapling_file ssl_verify_client ssl_verify_depth \
    stream stub_status try_files \
    upstream user zstd *_connect_timeout *_hide_header *_intercept_errors *_read_timeout \
    *_request_buffering *_ssl_certificate *_ssl_certificate_key *_ssl_name \
    *_ssl_trusted_certificate *_ssl_verify";

const TUNING: &str = "absolute_redirect aio aio_write brotli_comp_level brotli_min_length \
    brotli_static brotli_types charset charset_types chunked_transfer_encoding \
    client_body_in_file_only client_body_in_single_buffer client_header_timeout \
    connection_pool_size daemon directio directio_alignment env error_log etag events \
    fastcgi_keep_conn gunzip gzip_comp_level gzip_disable gzip_min_length gzip_proxied \
    gzip_static gzip_vary http2 http2_chunk_size http2_idle_timeout http2_max_concurrent_streams \
    http2_max_field_size http2_max_header_size http2_max_requests http2_push http2_push_preload \
    http3 http3_hq if_modified_since ignore_invalid_headers keepalive keepalive_disable \
    keepalive_requests keepalive_time keepalive_timeout limit_conn_log_level limit_conn_status \
    limit_conn_zone limit_req_log_level limit_req_status lingering_close lingering_time \
    lingering_timeout load_module lock_file log_not_found log_subrequest master_process \
    max_ranges msie_padding msie_refresh ntlm open_file_cache open_file_cache_errors \
    open_file_cache_min_uses open_file_cache_valid open_log_file_cache pcre_jit pid \
    port_in_redirect postpone_output preread_timeout proxy_half_close proxy_ssl_ciphers \
    proxy_ssl_protocols proxy_ssl_server_name proxy_ssl_session_reuse proxy_ssl_verify_depth \
    quic_gso quic_retry random read_ahead recursive_error_pages request_pool_size \
    reset_timedout_connection resolver resolver_timeout rewrite_log send_timeout sendfile \
    sendfile_max_chunk server_name_in_redirect server_tokens ssl_ciphers ssl_dhparam \
    ssl_early_data ssl_ecdh_curve ssl_handshake_timeout ssl_prefer_server_ciphers \
    ssl_session_cache ssl_session_ticket_key ssl_session_tickets ssl_session_timeout \
    ssl_stapling_verify ssl_trusted_certificate tcp_nodelay tcp_nopush thread_pool \
    timer_resolution types underscores_in_headers uninitialized_variable_warn uwsgi_param \
    worker_cpu_affinity worker_priority worker_processes worker_rlimit_core worker_rlimit_nofile \
    worker_shutdown_timeout working_directory zone zstd_comp_level zstd_min_length zstd_static \
    zstd_types autoindex_exact_size autoindex_localtime *_buffer_size *_buffering *_buffers \
    *_busy_buffers_size *_cache_background_update *_cache_bypass *_cache_key *_cache_lock \
    *_cache_lock_age *_cache_lock_timeout *_cache_methods *_cache_min_uses *_cache_path \
    *_cache_revalidate *_cache_use_stale *_cache_valid *_force_ranges *_hash_bucket_size \
    *_hash_max_size *_http_version *_ignore_client_abort *_ignore_headers *_max_temp_file_size \
    *_next_upstream *_next_upstream_timeout *_next_upstream_tries *_no_cache *_pass_header \
    *_send_timeout *_socket_keepalive *_temp_file_write_size *_temp_path";

/// Those that guard nothing, with why they are left out. One that is `off` is not missed.
const FEATURES: [(&str, &str); 11] = [
    (
        "proxy_cache fastcgi_cache proxy_store slice",
        "manyshake has no cache, so the backend gets every request",
    ),
    (
        "sub_filter sub_filter_once sub_filter_types sub_filter_last_modified add_before_body add_after_body",
        "bodies pass unchanged",
    ),
    (
        "limit_rate limit_rate_after proxy_upload_rate proxy_download_rate",
        "transfers go at full speed",
    ),
    (
        "geo geoip_country geoip_city geoip2 split_clients valid_referers",
        "its variable has no value here",
    ),
    (
        "ssl_stapling",
        "manyshake fetches no OCSP response; give `ocsp` a file",
    ),
    ("mirror mirror_request_body", "requests are not copied"),
    ("proxy_bind", "the system chooses the local address"),
    ("add_trailer", "no trailer is added"),
    ("mp4 flv", "players seek with ranges"),
    (
        "dav_methods dav_access create_full_put_path",
        "files can only be read",
    ),
    ("mail", "manyshake is no mail proxy"),
];

/// Those that do guard, with what to do instead.
const ADVICE: [(&str, &str); 4] = [
    (
        "limit_conn",
        "use `rate_limit`, or a backend's `max_requests`",
    ),
    (
        "uwsgi_pass scgi_pass",
        "have the application speak HTTP, and use proxy_pass",
    ),
    (
        "disable_symlinks",
        "links are followed as long as they end inside the root",
    ),
    (
        "merge_slashes",
        "routes always go by the path with its slashes merged",
    ),
];

/// The children of these are directives. Those of others, such as `map`, are data.
const CONTEXTS: &str = "http if limit_except location server stream upstream";

/// For each block that has one, by its address, a directive that closes it.
pub type Obstacles = HashMap<*const Directive, Problem>;

/// Notes every directive in `parent` that is not translated.
pub fn audit(parent: &Directive, notes: &Notes, obstacles: &mut Obstacles) {
    for directive in parent.children() {
        let name = directive.name.as_str();
        let is_off = directive.args == ["off"];
        let find = |table: &[(&str, &'static str)]| {
            let row = table.iter().find(|(names, _)| lists(names, name));
            row.map(|(_, text)| *text)
        };
        if lists(TRANSLATED, name) && is_in_place(directive, parent) {
            if lists(CONTEXTS, name) {
                audit(directive, notes, obstacles);
            }
        } else if lists(TUNING, name)
            || is_default(directive)
            || (is_off && find(&FEATURES).is_some())
        {
            notes.add(Severity::Dropped, directive.problem(name));
        } else if let Some(why) = find(&FEATURES) {
            notes.missing(directive.problem(format!("`{name}`: {why}")));
        } else {
            let problem = directive.problem(match find(&ADVICE) {
                Some(advice) => format!("`{name}` has no equivalent: {advice}"),
                None if name == "include" => format!("cannot read {}", directive.arg(0)),
                None if lists(TRANSLATED, name) => format!("`{name}` does not belong here"),
                None => format!("`{name}` is not understood, and could guard something"),
            });
            notes.error(problem.clone());
            obstacles.entry(parent).or_insert(problem);
        }
    }
}

fn is_default(directive: &Directive) -> bool {
    matches!(
        (directive.name.as_str(), directive.arg(0)),
        ("merge_slashes", "on") | ("disable_symlinks" | "proxy_ssl" | "ssi", "off")
    )
}

/// Whether it is where the translation looks for it. nginx refuses any other.
fn is_in_place(directive: &Directive, parent: &Directive) -> bool {
    let (name, has_block) = (directive.name.as_str(), directive.block.is_some());
    let parents: &[&str] = match name {
        "server" if parent.name == "upstream" => return !has_block,
        "http" | "stream" => &[""],
        "server" | "upstream" | "map" => &["", "http", "stream"],
        "location" | "if" | "try_files" => &["server", "location"],
        "limit_except" | "internal" | "alias" => &["location"],
        "return" | "rewrite" | "set" | "break" => &["server", "location", "if"],
        _ => return !has_block,
    };
    parents.contains(&parent.name.as_str()) && has_block == (name == "map" || lists(CONTEXTS, name))
}

/// Whether `name` is among the `names`, which have spaces between them.
pub fn lists(names: &str, name: &str) -> bool {
    names
        .split(' ')
        .any(|listed| match listed.strip_prefix('*') {
            // Only for nginx's own modules: another's `…_buffering` could mean anything.
            Some(end) => name.ends_with(end) && MODULES.iter().any(|start| name.starts_with(start)),
            None => listed == name,
        })
}

const MODULES: [&str; 18] = [
    "brotli_",
    "client_",
    "fastcgi_",
    "grpc_",
    "gzip_",
    "http2_",
    "http3_",
    "large_client_",
    "map_",
    "output_",
    "preread_",
    "proxy_",
    "scgi_",
    "server_names_",
    "ssl_",
    "types_",
    "uwsgi_",
    "variables_",
];

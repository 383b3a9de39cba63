//! Why a request has failed on our side, as the access log and the metrics name it.

/// Each line is a variant, its name, and what it means.
macro_rules! causes {
    ($($cause:ident $name:literal $meaning:literal,)+) => {
        /// Why we refused a request, answered it with an error, or cut its response short.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Cause {
            $(#[doc = $meaning] $cause,)+
        }

        impl Cause {
            /// In the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$cause),+];

            /// As in the log's `error` and the label `cause`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$cause => $name,)+
                }
            }

            /// For a person.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$cause => $meaning,)+
                }
            }
        }
    };
}

causes! {
    BadRequest "bad_request" "the request is malformed",
    HeadTooLarge "head_too_large" "the request's head is over `max_header_bytes`",
    RequestTimeout "request_timeout" "the client was too slow to send its request",
    MethodNotAllowed "method_not_allowed" "the method is not served here",
    NotImplemented "not_implemented" "the request needs a feature of HTTP that is not served",
    PlainHttp "plain_http" "plain HTTP came to a TLS port",
    Misdirected "misdirected" "the host's site needs a connection of its own",
    AmbiguousPath "ambiguous_path" "a backend could read the path as another route's",
    NoRoute "no_route" "no route takes the request",
    BadRewrite "bad_rewrite" "the rewrite or redirect gives no valid target",
    FixedReply "fixed_reply" "the route's `reply` has this status",

    AddressDenied "address_denied" "`allow` or `deny` refused the client",
    RateLimit "rate_limit" "the client is over its `rate_limit`",
    BasicAuth "basic_auth" "the password is missing or wrong",
    BasicAuthBusy "basic_auth_busy" "too many passwords wait to be checked",
    BodyTooLarge "body_too_large" "the request's body is too large",
    ForwardAuthDenied "forward_auth_denied" "the `forward_auth` service refused the request",
    ForwardAuthFailed "forward_auth_failed" "the `forward_auth` service did not answer",
    InternalRoute "internal_route" "a client asked for an `internal` route",
    RefusedByReload "refused_by_reload" "a reload has shut the client out",

    BadAccelRedirect "bad_accel_redirect" "the backend's X-Accel-Redirect cannot be followed",
    ScriptError "script_error" "the script failed",
    ScriptLimit "script_limit" "the script ran out of time or memory",
    ScriptReply "script_reply" "the script answered with this status",

    FileNotFound "file_not_found" "there is no such file",
    FileForbidden "file_forbidden" "the file may not be read",
    FileError "file_error" "the file or its `root` cannot be read",
    FileTimeout "file_timeout" "the disk is too slow",
    PreconditionFailed "precondition_failed" "the file does not meet the request's condition",
    BadRange "bad_range" "the range lies outside the file",

    BackendRefused "backend_refused" "the backend refused the connection",
    BackendUnreachable "backend_unreachable" "the backend cannot be reached",
    BackendUnresolved "backend_unresolved" "the backend's name does not resolve",
    BackendConnectTimeout "backend_connect_timeout" "the backend did not accept in time",
    BackendTls "backend_tls" "the TLS handshake with the backend failed",
    BackendClosed "backend_closed" "the backend closed or reset before its answer was whole",
    BackendBadResponse "backend_bad_response" "the backend's answer is malformed",
    BackendTimeout "backend_timeout" "the backend did not answer in time",
    BackendQueueFull "backend_queue_full" "the queue for `max_requests` is full",
    BackendQueueTimeout "backend_queue_timeout" "the request waited for `queue_timeout`",
    NoBackend "no_backend" "every backend is drained or fails its required checks",
    GrpcDeadline "grpc_deadline" "the call's `grpc-timeout` is over",

    ClientLeft "client_left" "the client left before the response was whole",
    IdleTimeout "idle_timeout" "nothing moved for `timeouts.idle` or `timeouts.send`",
    TooManyRequests "too_many_requests" "`limits.requests` is reached",
    Evicted "evicted" "it was ended to make room for others",
    OutOfResources "out_of_resources" "we have run out of descriptors, ports or memory",
    BufferFailed "buffer_failed" "the `buffer_folder` is full or cannot be written",
    CompressionFailed "compression_failed" "the response could not be compressed",
    Shutdown "shutdown" "the server stopped before it was done",
    Internal "internal_error" "a fault of our own",
}

impl Cause {
    /// Whether a rule or a limit turned the client away. A login begins with a refusal for want of
    /// a password or a session, so those are none.
    pub fn is_refusal(self) -> bool {
        use Cause::*;
        matches!(
            self,
            AddressDenied
                | RateLimit
                | BasicAuthBusy
                | BodyTooLarge
                | RefusedByReload
                | TooManyRequests
                | Evicted
        )
    }

    /// All that can be told from a `status` of our own. `None` if that is no error.
    pub fn of_status(status: u16) -> Option<Self> {
        Some(match status {
            ..=399 => return None,
            401 => Self::BasicAuth,
            403 => Self::FileForbidden,
            404 => Self::FileNotFound,
            405 => Self::MethodNotAllowed,
            408 => Self::RequestTimeout,
            412 => Self::PreconditionFailed,
            413 => Self::BodyTooLarge,
            414 | 431 => Self::HeadTooLarge,
            416 => Self::BadRange,
            421 => Self::Misdirected,
            429 => Self::RateLimit,
            501 | 505 => Self::NotImplemented,
            502 => Self::BackendBadResponse,
            503 => Self::OutOfResources,
            504 => Self::BackendTimeout,
            507 => Self::BufferFailed,
            500.. => Self::Internal,
            _ => Self::BadRequest,
        })
    }
}

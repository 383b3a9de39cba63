//! What the admin port answers.

use crate::overview::{self, History, SiteQuery};
use crate::{Metrics, ProcessState};
use bytes::Bytes;
use manyshake_http::{Client, Handler, Method, Request, Response, path};
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

const TEXT: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The status page: each file's path, type and contents.
const FILES: [(&str, &str, &str); 5] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("../../assets/index.html"),
    ),
    (
        "/status.css",
        "text/css; charset=utf-8",
        include_str!("../../assets/status.css"),
    ),
    ("/format.js", SCRIPT, include_str!("../../assets/format.js")),
    ("/status.js", SCRIPT, include_str!("../../assets/status.js")),
    (
        "/widgets.js",
        SCRIPT,
        include_str!("../../assets/widgets.js"),
    ),
];

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

#[derive(Clone)]
pub(super) struct Admin {
    pub(super) workers: Arc<[Arc<Metrics>]>,
    pub(super) process: Rc<ProcessState>,
    pub(super) history: Rc<RefCell<History>>,
    /// Gone once this process no longer accepts on the socket.
    pub(super) listening: Weak<()>,
}

impl Handler for Admin {
    /// A scraper that keeps its connection must move on to the process that has taken over.
    fn is_closing(&self) -> bool {
        self.listening.strong_count() == 0
    }

    async fn handle(&self, request: Box<Request>, client: &mut dyn Client) {
        let (status, media_type, body) = self.answer(&request);
        let mut response = Response::new(status);
        response.length = Some(body.len() as u64);
        response.fields.push("Content-Type", media_type);
        response.fields.push("Cache-Control", "no-store");
        response.fields.push("Content-Security-Policy", POLICY);
        response.fields.push("X-Content-Type-Options", "nosniff");
        if status == 405 {
            response.fields.push("Allow", "GET, HEAD");
        }
        client.reply((response, body)).await;
    }
}

impl Admin {
    fn answer(&self, request: &Request) -> (u16, &'static str, Bytes) {
        let (workers, process) = (&self.workers, &self.process);
        match request.path() {
            // With any method, since HAProxy checks with OPTIONS.
            "/healthz" if process.is_healthy() => (200, TEXT, "ok\n".into()),
            "/healthz" => (503, TEXT, "shutting down\n".into()),
            _ if !matches!(request.method, Method::GET | Method::HEAD) => {
                (405, TEXT, "Nothing can be changed here.\n".into())
            }
            "/metrics" => (200, PROMETHEUS, crate::render(workers, process).into()),
            "/status.json" => {
                let report = serde_json::to_vec(&crate::report(workers, process));
                (200, "application/json", report.unwrap_or_default().into())
            }
            "/overview.json" => {
                let history = self.history.borrow();
                let json = overview::render(workers, process, &history, &site_query(request));
                (200, "application/json", json.unwrap_or_default().into())
            }
            path => match FILES.into_iter().find(|file| file.0 == path) {
                Some((_, media_type, contents)) => (200, media_type, contents.into()),
                None => (404, TEXT, "Try /, /metrics or /healthz.\n".into()),
            },
        }
    }
}

fn site_query(request: &Request) -> SiteQuery {
    const MOST_ROWS: usize = 1000;
    let query = request
        .target
        .split_once('?')
        .map_or("", |(_, query)| query);
    let value = |name| query.split('&').find_map(|it| it.strip_prefix(name));
    let filter = path::decode(value("filter=").unwrap_or_default().as_bytes());
    let rows = value("rows=").and_then(|rows| rows.parse().ok());
    SiteQuery {
        filter: String::from_utf8_lossy(&filter).to_lowercase(),
        rows: rows.unwrap_or(MOST_ROWS).min(MOST_ROWS),
    }
}

//! The admin port: plain HTTP, served by the main thread.

use crate::metrics::{self, Metrics};
use manyshake_http::{Client, Handler, Limits, Request, Response, h1};
use manyshake_os::listen::Listener;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::{JoinHandle, spawn_local};

/// Keeps the admin port from taking the workers' descriptors. One more closes the oldest.
pub const MOST_CONNECTIONS: usize = 8;
const LIMITS: Limits = Limits {
    head_bytes: 16 << 10,
    head_time: Duration::from_secs(10),
    idle_time: Duration::from_secs(120),
};

pub async fn run(listener: Listener, workers: Arc<[Arc<Metrics>]>) {
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        if let Some(oldest) = (open.len() == MOST_CONNECTIONS)
            .then(|| open.pop_front())
            .flatten()
        {
            oldest.abort();
        }
        let admin = Admin(workers.clone());
        open.push_back(spawn_local(async move {
            h1::serve(&mut stream, &admin, &LIMITS).await
        }));
    }
}

struct Admin(Arc<[Arc<Metrics>]>);

impl Handler for Admin {
    async fn handle(&self, request: Request, client: &mut dyn Client) {
        let (status, text) = match request.path() {
            "/metrics" => (200, metrics::render(&self.0)),
            "/healthz" => (200, "ok\n".into()),
            _ => (404, "Try /metrics or /healthz.\n".into()),
        };
        client
            .reply(Response::plain(status, Some(text.into())))
            .await;
    }
}

//! The admin port: plain HTTP, served by the main thread.

use crate::metrics::{self, Metrics};
use crate::page::{self, Answer};
use manyshake_os::listen::Listener;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

/// Keeps the admin port from taking the workers' descriptors.
pub const MOST_CONNECTIONS: usize = 8;

pub async fn run(listener: Listener, workers: Arc<[Arc<Metrics>]>) {
    let mut answers = JoinSet::new();
    loop {
        if answers.len() == MOST_CONNECTIONS {
            answers.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let workers = workers.clone();
        answers.spawn_local(page::answer(stream, move |path| route(path, &workers)));
    }
}

fn route(path: &str, workers: &[Arc<Metrics>]) -> Answer {
    match path {
        "/metrics" => ("200 OK", metrics::render(workers)),
        "/healthz" => ("200 OK", "ok\n".into()),
        _ => ("404 Not Found", "Try /metrics or /healthz.\n".into()),
    }
}

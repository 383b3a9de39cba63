//! The admin port: plain HTTP, served by the main thread.

mod routes;

use crate::overview::{History, INTERVAL};
use crate::{Metrics, ProcessState};
use manyshake_http::{Limits, h1};
use manyshake_os::listen::{BoundSocket, Listener};
use routes::Admin;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::{JoinHandle, spawn_local};

/// Keeps the admin port from taking the workers' descriptors. One more closes the oldest.
pub const MOST_CONNECTIONS: usize = 8;
const LIMITS: Limits = Limits {
    head_bytes: 16 << 10,
    head_time: Duration::from_secs(10),
    idle_time: Duration::from_secs(120),
    send_time: Duration::from_secs(120),
    streams: 1,
};

/// It lasts as long as the process, whether or not it has a socket.
pub struct AdminPort {
    /// What it shows of the process.
    pub state: Rc<ProcessState>,
    workers: Arc<[Arc<Metrics>]>,
    history: Rc<RefCell<History>>,
    listening: Option<(BoundSocket, JoinHandle<()>)>,
}

impl AdminPort {
    /// `workers` has the counters of each.
    pub fn new(workers: Arc<[Arc<Metrics>]>) -> Self {
        Self {
            state: Rc::default(),
            workers,
            history: Rc::default(),
            listening: None,
        }
    }

    /// Accepts on `socket` from now on, and on no other.
    pub async fn listen(&mut self, socket: Option<&BoundSocket>) -> io::Result<()> {
        if let Some((_, task)) = self.listening.take_if(|(old, _)| Some(&*old) != socket) {
            task.abort();
            let _ = task.await;
        }
        if let (None, Some(socket)) = (&self.listening, socket) {
            let admin = Admin {
                workers: self.workers.clone(),
                process: self.state.clone(),
                history: self.history.clone(),
                listening: Weak::new(),
            };
            let listener = Listener::new(socket.clone())?;
            let task = spawn_local(async move {
                tokio::join!(run(listener, admin.clone()), keep_history(admin));
            });
            self.listening = Some((socket.clone(), task));
        }
        Ok(())
    }
}

async fn keep_history(admin: Admin) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let history = &mut admin.history.borrow_mut();
        history.sample(&admin.workers, &admin.process, Instant::now());
    }
}

async fn run(listener: Listener, mut admin: Admin) {
    let listening = Rc::new(());
    admin.listening = Rc::downgrade(&listening);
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
        let admin = admin.clone();
        open.push_back(spawn_local(async move {
            h1::serve(&mut stream, &admin, &LIMITS).await
        }));
    }
}

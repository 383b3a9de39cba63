//! Backends, played by the test itself or by threads.

use super::PATIENCE;
use socket2::{SockAddr, SockRef, Socket, Type};
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::path::Path;
use std::thread;
use std::time::Duration;

pub struct Backend {
    pub listener: Socket,
    url: String,
}

impl Backend {
    /// Listens on a free port. The test answers, through [`Self::accept`] or [`Self::serve`].
    pub fn tcp() -> Self {
        Self::dead().listen()
    }

    pub fn tcp_at(address: SocketAddr) -> Self {
        let (listener, url) = (bind(&address.into()), address.to_string());
        Self { listener, url }.listen()
    }

    pub fn unix(path: &Path) -> Self {
        let listener = bind(&SockAddr::unix(path).unwrap());
        let url = format!("unix:{}", path.display());
        Self { listener, url }.listen()
    }

    /// Holds a port, and refuses connections until [`Self::listen`].
    pub fn dead() -> Self {
        let listener = bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into());
        let address = listener.local_addr().unwrap().as_socket().unwrap();
        let url = address.to_string();
        Self { listener, url }
    }

    pub fn listen(self) -> Self {
        self.listener.listen(1024).unwrap();
        self
    }

    /// Sends back what it gets, and closes when the client has.
    pub fn echo() -> Self {
        Self::tcp().serve(|socket| io::copy(&mut &socket, &mut &socket).map(drop))
    }

    /// Sends `text` and closes.
    pub fn saying(text: &'static str) -> Self {
        Self::tcp().serve(move |mut socket| socket.write_all(text.as_bytes()))
    }

    /// Runs `answer` on a new thread for each connection.
    pub fn serve(self, answer: impl Fn(Socket) -> io::Result<()> + Clone + Send + 'static) -> Self {
        let listener = self.listener.try_clone().unwrap();
        listener.set_read_timeout(None).unwrap();
        thread::spawn(move || {
            while let Ok((socket, _)) = listener.accept() {
                let answer = answer.clone();
                thread::spawn(move || answer(socket));
            }
        });
        self
    }

    #[track_caller]
    pub fn accept(&self) -> Socket {
        let (socket, _) = self.listener.accept().expect("no connection came");
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    /// What `--to` takes.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn address(&self) -> SocketAddr {
        self.url.parse().unwrap()
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // Ends the accepting thread.
        let _ = self.listener.shutdown(Shutdown::Both);
    }
}

/// Closes a TCP connection with a reset.
pub fn reset(socket: impl AsFd) {
    let abruptly = Some(Duration::ZERO);
    SockRef::from(&socket).set_linger(abruptly).unwrap();
}

fn bind(address: &SockAddr) -> Socket {
    let socket = Socket::new(address.domain(), Type::STREAM, None).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.bind(address).unwrap();
    socket
}

//! Sockets on epoll, set up as manyshake's are.

use anyhow::Result;
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Poll, Token};
use std::io::{ErrorKind::WouldBlock, Write};
use std::net::SocketAddr;

/// As in manyshake.
pub const BUFFER_LEN: usize = 240 << 10;
pub const LISTENER: Token = Token(usize::MAX);

pub fn listen(address: SocketAddr) -> Result<(Poll, TcpListener)> {
    let (poll, mut listener) = (Poll::new()?, TcpListener::bind(address)?);
    (poll.registry()).register(&mut listener, LISTENER, Interest::READABLE)?;
    Ok((poll, listener))
}

pub fn watch(poll: &Poll, stream: &mut TcpStream, key: usize) -> Result<()> {
    stream.set_nodelay(true)?;
    let both = Interest::READABLE | Interest::WRITABLE;
    Ok(poll.registry().register(stream, Token(key), both)?)
}

/// As many as the socket takes now.
pub fn write(mut stream: &TcpStream, data: &[u8]) -> Result<usize> {
    match stream.write(data) {
        Err(error) if error.kind() == WouldBlock => Ok(0),
        result => Ok(result?),
    }
}

//! The system calls of a server that reads a file into its own memory, as it must to encrypt it.

use crate::sockets::{BUFFER_LEN, LISTENER, listen, watch, write};
use anyhow::Result;
use clap::Args;
use mio::net::TcpStream;
use mio::{Events, Token};
use slab::Slab;
use std::fs::File;
use std::io::{ErrorKind::WouldBlock, Read, Write};
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Flags {
    listen: SocketAddr,
    root: PathBuf,
    /// The file in that folder which answers every request. Each must come in one piece.
    name: PathBuf,
}

struct Client {
    stream: TcpStream,
    /// With how much of it has been read, and its length.
    file: Option<(File, u64, u64)>,
    unsent: Vec<u8>,
}

pub fn run(flags: Flags) -> Result<()> {
    let ((mut poll, listener), path) = (listen(flags.listen)?, flags.root.join(flags.name));
    let (mut events, mut buffer) = (Events::with_capacity(1024), vec![0; 2 * BUFFER_LEN]);
    let mut clients = Slab::new();
    loop {
        poll.poll(&mut events, None)?;
        for event in &events {
            let Token(key) = event.token();
            if event.token() == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    watch(&poll, &mut stream, clients.vacant_key())?;
                    let (file, unsent) = (None, Vec::new());
                    clients.insert(Client {
                        stream,
                        file,
                        unsent,
                    });
                }
            } else if !clients[key].serve(event.is_readable(), &path, &mut buffer)? {
                clients.remove(key);
            }
        }
    }
}

impl Client {
    /// Returns whether the client is still there.
    fn serve(&mut self, is_readable: bool, path: &Path, buffer: &mut [u8]) -> Result<bool> {
        let mut head = Vec::new();
        match is_readable.then(|| self.stream.read(buffer)) {
            None => {}
            Some(Err(error)) if error.kind() == WouldBlock => {}
            Some(Ok(0) | Err(_)) => return Ok(false),
            Some(Ok(_)) => {
                let file = File::open(path)?;
                let len = file.metadata()?.len();
                write!(head, "HTTP/1.1 200 OK\r\nContent-Length: {len}\r\n\r\n")?;
                self.file = Some((file, 0, len));
            }
        }
        if !self.unsent.is_empty() {
            self.unsent.drain(..write(&self.stream, &self.unsent)?);
        }
        while let Some((file, offset, len)) = self.file.as_mut().filter(|_| self.unsent.is_empty())
        {
            let part_len = BUFFER_LEN.min((*len - *offset) as usize);
            let piece = &mut buffer[..head.len() + part_len];
            piece[..head.len()].copy_from_slice(&head);
            file.read_exact_at(&mut piece[head.len()..], *offset)?;
            *offset += part_len as u64;
            head.clear();
            self.file.take_if(|(_, offset, len)| offset == len);
            self.unsent
                .extend_from_slice(&piece[write(&self.stream, piece)?..]);
        }
        Ok(true)
    }
}

//! A TCP relay that cuts both byte streams into pieces of random sizes.

use crate::support::*;
use socket2::Socket;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr};
use std::thread;

pub fn splitter(to: SocketAddr, seed: u64) -> Backend {
    Backend::tcp().serve(move |near| {
        near.set_tcp_nodelay(true)?;
        let far = Socket::from(dial(to));
        thread::scope(|scope| {
            scope.spawn(|| pump(&near, &far, seed));
            pump(&far, &near, !seed)
        })
    })
}

fn pump(mut from: &Socket, to: &Socket, seed: u64) -> io::Result<()> {
    let (mut rng, mut buffer) = (fastrand::Rng::with_seed(seed), vec![0; 1 << 15]);
    loop {
        // Pieces of a few bytes are as likely as pieces of a few records.
        let most = 1 << rng.u32(..=15);
        let count = from.read(&mut buffer[..rng.usize(1..=most)]).unwrap_or(0);
        if count == 0 {
            return to.shutdown(Shutdown::Write);
        }
        io::Write::write_all(&mut &*to, &buffer[..count])?;
        thread::sleep(std::time::Duration::from_micros(100));
    }
}

//! What manyshake needs from the operating system: sockets, fibers and process settings.

pub mod fiber;
pub mod listen;
pub mod process;
pub mod stream;

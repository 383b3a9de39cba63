//! What manyshake needs from the operating system: sockets, files, fibers and process settings.

pub mod cache;
pub mod clock;
pub mod fiber;
pub mod files;
pub mod inherit;
pub mod input;
pub mod listen;
pub mod locks;
pub mod memory;
pub mod process;
pub mod reader;
pub mod recycle;
pub mod root_writes;
pub mod stream;
pub mod turn;
pub mod udp;

//! See `src/quic_packets.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(quic_packets);

//! See `src/ech.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(ech);

//! See `src/records.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(records);

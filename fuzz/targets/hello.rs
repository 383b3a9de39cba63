//! See `src/hello.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(hello);

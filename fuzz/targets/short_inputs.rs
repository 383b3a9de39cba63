//! See `src/short_inputs.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(short_inputs);

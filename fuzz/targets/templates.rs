//! See `src/templates.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(templates);

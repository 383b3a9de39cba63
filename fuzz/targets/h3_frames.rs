//! See `src/h3_frames.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(h3_frames);

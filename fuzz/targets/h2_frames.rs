//! See `src/h2_frames.rs`.

#![cfg_attr(fuzzing, no_main)]

manyshake_fuzz::target!(h2_frames);

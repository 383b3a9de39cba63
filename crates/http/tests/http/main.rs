//! Tests of both protocols from outside the crate, in memory and on a paused clock.

mod against_hyper;
mod app;
mod frames;
mod generate;
mod h1_origin;
mod h1_server;
mod h2_against_crate;
mod h2_floods;
mod h2_hpack;
mod h2_messages;
mod h2_priorities;
mod h2_rules;
mod h2_windows;
mod h3;
mod readers;
mod support;

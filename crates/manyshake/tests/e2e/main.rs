//! The real binary, between rustls clients and backends on loopback.

use test_support as support;

mod access_log;
mod acme;
mod backends;
mod bad_clients;
mod balancing;
mod client_certificates;
mod closing;
mod commands;
mod configuration;
mod control;
mod ech;
mod environment;
mod files;
mod flow;
mod gpu;
mod handshakes;
mod import;
mod incidents;
mod listeners;
mod overload;
mod process;
mod proxy_protocol;
mod quic;
mod raw;
mod records;
mod reload;
mod reload_command;
mod renewal;
mod root_files;
mod rules;
#[cfg(feature = "lua")]
mod scripts;
mod shutdown;
mod signing;
mod sites;
mod status;
mod text_files;
mod ticket_keys;
mod time_limits;
mod tls_policy;
mod try_files;
mod upgrade;
mod web;

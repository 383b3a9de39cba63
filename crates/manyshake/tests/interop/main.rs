//! The real binary with other people's programs. A program that is missing fails its tests.

use test_support as support;

mod acme;
mod apps;
mod authority;
mod chromium;
mod clients;
mod compression;
mod early_data;
mod ech;
mod examples;
mod files;
mod firefox;
mod htpasswd;
mod http3;
mod import;
mod listeners;
mod monitoring;
mod network;
mod oauth2_proxy;
mod openssl;
mod package;
mod php;
mod pkcs11;
mod program;
mod proxies;
mod reload_command;
mod splitter;
mod status;
mod systemd;
mod web;

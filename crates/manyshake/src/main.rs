//! manyshake, a TLS accelerator and edge proxy.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    manyshake::main()
}

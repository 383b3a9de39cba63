//! Certificates and private keys, read from files as people have them.

//! Names the library as the real driver is named, so that once a test has loaded it by its path,
//! the loader answers a request for `libcuda.so` with it.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so");
    println!("cargo::rerun-if-changed=build.rs");
}

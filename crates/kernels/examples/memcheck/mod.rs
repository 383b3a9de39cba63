//! Client requests. Memcheck keeps a bit for each bit of memory, set where that is undefined.

#![allow(unsafe_code, reason = "a valgrind client request is inline assembly")]

const COUNT_ERRORS: usize = 0x1201;
const GET_VBITS: usize = 0x4d43_0008;
const SET_VBITS: usize = 0x4d43_0009;
const SUCCESS: usize = 1;

pub fn set_undefined_bits(bytes: &mut [u8], mask: &[u8]) {
    assert_eq!(bytes.len(), mask.len());
    request(SET_VBITS, bytes.as_mut_ptr(), mask.as_ptr(), bytes.len());
}

/// Whether every byte has an undefined bit.
pub fn is_undefined(bytes: &[u8]) -> bool {
    let mut mask = vec![0u8; bytes.len()];
    request(GET_VBITS, bytes.as_ptr(), mask.as_mut_ptr(), bytes.len());
    mask.iter().all(|&bits| bits != 0)
}

/// How many errors have been found so far, repeats included.
#[allow(dead_code, reason = "only some examples expect errors")]
pub fn errors() -> usize {
    trap(&[COUNT_ERRORS, 0, 0, 0, 0, 0])
}

fn request(code: usize, bytes: *const u8, mask: *const u8, length: usize) {
    let arguments = [code, bytes as usize, mask as usize, length, 0, 0];
    assert_eq!(trap(&arguments), SUCCESS, "not running under memcheck");
}

#[cfg(target_arch = "x86_64")]
fn trap(arguments: &[usize; 6]) -> usize {
    let mut result = 0;
    // SAFETY: on hardware this changes only the flags; memcheck stays within the two buffers.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(),
            inout("rdx") result,
        );
    }
    result
}

#[cfg(not(target_arch = "x86_64"))]
fn trap(_: &[usize; 6]) -> usize {
    0
}

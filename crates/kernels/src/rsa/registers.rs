//! Wipes the vector registers, where the kernel leaves secrets and so does the C library's `memcpy`.

#[cfg(not(target_arch = "x86_64"))]
pub fn wipe() {}

#[cfg(target_arch = "x86_64")]
pub fn wipe() {
    use std::arch::asm;
    if is_x86_feature_detected!("avx") {
        // SAFETY: the CPU has the instruction, and the ABI lets a call change these registers.
        unsafe { asm!("vzeroall", clobber_abi("sysv64"), options(nomem, nostack)) };
    }
    if is_x86_feature_detected!("avx512vl") {
        // SAFETY: as above. A write to the lowest quarter of a register clears the rest.
        unsafe {
            asm!(
                ".irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
                "vpxord xmm\\n, xmm\\n, xmm\\n",
                ".endr",
                clobber_abi("sysv64"),
                options(nomem, nostack),
            );
        }
    }
}

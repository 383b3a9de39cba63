//! Shorthands for unrolling, and for wrapping intrinsics.

/// Repeats a block with `$name` as each of the constants.
macro_rules! unroll {
    ($name:ident in [$($value:expr),*] $body:block) => {
        $({
            const $name: usize = $value;
            $body
        })*
    };
}

/// Defines methods whose bodies are intrinsics, on a type whose values prove that the CPU has them.
///
/// A body may touch memory only through references that cover the whole access.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsics {
    ($(fn $name:ident $(<$(const $n:ident: $t:ty),*>)? ($($arguments:tt)*) $(-> $result:ty)? $body:block)*) => {
        $(
            #[inline(always)]
            fn $name $(<$(const $n: $t),*>)? ($($arguments)*) $(-> $result)? {
                // SAFETY: `self` exists only after detection, and references bound each access.
                unsafe { $body }
            }
        )*
    };
}

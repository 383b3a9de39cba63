# Montgomery multiplication and squaring. `modulus.rs` explains the method and proves the bounds.
#
# One copy of the code serves every size. It is made of short loops because unrolled code falls
# out of the micro-op cache, above all when another thread shares the core, and then runs much
# slower. Every branch and address depends on N alone.
#
#   rdi   x, which the result replaces     ymm0-3    `high` of columns 0 to 3 of a block
#   rsi   y, and later its top limb        ymm10-13  their `low`
#   rdx   the `Modulus`                    ymm4-5    factors shared by the columns
#   rcx   the bytes in a number: 32 N      ymm6-8    scratch; the biases are in 5 and 8
#   rax   the block's offset from          ymm9      2.0
#         the nearer end of the product    ymm14     carry: the last `high`
#   r8-9  loop state                       ymm15     carry: the last quotient
#   r10   the table, 128 bytes ahead
#   r11   the top limb of x
#   rbx   the end of the multipliers
#   rbp   the next limb of the result
#   r12   the next correction

# Turns column k into a limb in ymm1k. `high` and the quotient `old` are carried in from the column
# before, and its own quotient goes to `new`.
.macro rsa_carry k, high, old, new
    vfmadd132pd ymm1\k, \high, [rdx + {base}]
    vroundpd    \new, ymm1\k, 8
    vsubpd      ymm1\k, ymm1\k, \new
    vfmadd231pd ymm1\k, \old, [rdx + {unit}]
.endm

# Stores lower column k as a multiplier.
.macro rsa_multiplier k, high, old, new
    rsa_carry   \k, \high, \old, \new
    vmovapd     [rdx + rax + {multipliers} + 32 * \k], ymm1\k
.endm

# Corrects upper column k and stores it as limb j from rbp.
.macro rsa_result k, high, old, new, j
    vpaddq      ymm\k, ymm\k, [r12 + 32 * \j]
    vpsubq      ymm\k, ymm\k, [rdx + {excess}]
    rsa_carry   \k, \high, \old, \new
    vmovapd     [rbp + 32 * \j], ymm1\k
.endm

# Column k += (ymm4 + m1) * (ymm5 + m0), with `high` as an integer.
.macro rsa_add_pair k, m0, m1
    vaddpd      ymm6, ymm4, [\m1]
    vaddpd      ymm7, ymm5, [\m0]
    vmulpd      ymm8, ymm6, ymm7
    vfmsub213pd ymm6, ymm7, ymm8
    vpaddq      ymm\k, ymm\k, ymm8
    vaddpd      ymm1\k, ymm1\k, ymm6
.endm

.macro rsa_load_pair offset
    vmovapd     ymm4, [rbx + r8 + \offset]
    vmovapd     ymm5, [rbx + r8 + \offset + 32]
.endm

# Columns 0 to N-3 become multipliers.
.macro rsa_lower_columns square
    rsa_load_biases
    vmovapd     ymm14, ymm5
    vxorpd      ymm15, ymm15, ymm15
    xor         eax, eax
    lea         rbp, [rcx - 64]
1:  rsa_outer_block \square, 32, rdi, rsi
    rsa_multiplier 0, ymm14, ymm15, ymm7
    rsa_multiplier 1, ymm0, ymm7, ymm15
    rsa_multiplier 2, ymm1, ymm15, ymm7
    rsa_multiplier 3, ymm2, ymm7, ymm15
    vmovapd     ymm14, ymm3
    add         rax, 128
    cmp         rax, rbp
    jne         1b
.endm

# Adds all pairs of rows but the last to column k, and if `excess`, their excess to column 0.
.macro rsa_leading_rows k, excess
    mov         r8d, 64
    sub         r8, rcx
1:
  .irp half, 0, 64
    rsa_load_pair \half-64
    .if \excess
      rsa_add_pair 0, rdx+{offset}, rdx+{offset}
    .endif
    rsa_add_pair \k, r10+\half-128, r10+\half-96
  .endr
    add         r10, 128
    add         r8, 128
    jne         1b
    add         r10, 64
.endm

# Finds the last multiplier, which makes the pivot's limb a whole number. That limb is left in
# ymm11, without the multiplier's term. The pivot takes the last two rows singly.
.macro rsa_last_multiplier
    vpaddq      ymm1, ymm1, [rbx]
    vaddpd      ymm11, ymm11, [rdx + {pivot_correction}]
    vpsubq      ymm1, ymm1, ymm0
    vsubpd      ymm11, ymm11, ymm10
    vmovapd     ymm4, [rbx - 64]
    rsa_add_product 1, ymm4, [r10 - 192]
    rsa_carry   1, ymm14, ymm3, ymm15
    vmovapd     ymm13, [rdx + {rounder}]
    vfmadd231pd ymm13, ymm11, [rdx + {negated_inverse}]
    vsubpd      ymm13, ymm13, [rdx + {rounder}]
    vfmsub231pd ymm13, ymm11, [rdx + {negated_inverse}]
    vmovapd     [rbx - 32], ymm13
.endm

# Carries the excess from its `low` to its `high`, which also gains the bits of the bias.
.macro rsa_carry_excess
    vmovapd     ymm5, [rdx + {bias}]
    vmulpd      ymm6, ymm10, [rdx + {base}]
    vroundpd    ymm6, ymm6, 8
    vfnmadd231pd ymm10, ymm6, [rdx + {unit}]
    vfmadd132pd ymm6, ymm5, [rdx + {unit}]
    vpaddq      ymm0, ymm0, ymm6
.endm

# Stores the excess as one integer, with the bits of the bias once more. Its `low` is taken from
# the `high` of the column before, first of all the pivot's.
.macro rsa_store_excess
    vmovapd     ymm5, [rdx + {bias}]
    vfmadd231pd ymm5, ymm10, [rdx + {base}]
    vpaddq      ymm0, ymm0, ymm5
    vmovapd     [rdx + {excess}], ymm0
    vmovapd     [rdx + {excess} + 32], ymm10
    vfnmadd231pd ymm1, ymm10, [rdx + {base}]
.endm

# Column N-2 becomes a multiplier, the pivot (column 1 of the block) gives the last multiplier,
# and column N the first limb of the result. Column 0 of the block is reused for the excess.
.macro rsa_middle_columns square
    rsa_middle_block \square
    rsa_carry   0, ymm14, ymm15, ymm3
    vmovapd     [rbx - 64], ymm10
    # The pivot's `low` has no room for a bias.
    vsubpd      ymm14, ymm0, ymm5
    vxorpd      ymm0, ymm0, ymm0
    vxorpd      ymm10, ymm10, ymm10
    rsa_leading_rows 1, 1
    rsa_last_multiplier
    rsa_carry_excess
    vmovapd     ymm3, [r10 - 160]
    # This does not wait for the last multiplier, so it fills the time that takes.
    rsa_leading_rows 2, 0
    vmovapd     ymm4, [rbx - 64]
    vmovapd     ymm5, ymm13
    rsa_add_pair 0, rdx+{offset}, rdx+{offset}
    rsa_add_pair 2, r10-192, r10-160

    # The last multiplier times p[0] leaves only a carry in the pivot.
    vmovapd     ymm4, ymm13
    vmulpd      ymm11, ymm11, [rdx + {unit}]
    rsa_add_product 1, ymm4, ymm3
    vfmadd231pd ymm15, ymm11, [rdx + {base}]

    rsa_store_excess
    mov         rbp, rdi
    lea         r12, [rbx + 32]
    rsa_result  2, ymm1, ymm15, ymm7, 0
    vmovapd     ymm14, ymm2
    vmovapd     ymm15, ymm7
    add         rbp, 32
    add         r12, 32
.endm

# Adds every pair of table rows to the four columns of an upper block, which come in reverse.
.macro rsa_table_rows
    mov         r8, rcx
    neg         r8
    .p2align    6
4:  rsa_load_pair 0
  .irp k, 3, 2, 1, 0
    rsa_add_pair \k, r10+64-64*\k, r10+96-64*\k
  .endr
    add         r10, 256
    add         r8, 64
    jne         4b
.endm

# Columns N+1 to 2N-2 become the rest of the result. A limb of x is overwritten only after its
# last use.
.macro rsa_upper_columns square
    lea         rsi, [rsi + rcx - 32]
    mov         eax, 192
    sub         rax, rcx
1:  rsa_load_biases
    rsa_outer_block \square, -32, r11, rsi
    rsa_table_rows
    rsa_result  3, ymm14, ymm15, ymm7, 0
    rsa_result  2, ymm3, ymm7, ymm15, 1
    rsa_result  1, ymm2, ymm15, ymm7, 2
    rsa_result  0, ymm1, ymm7, ymm15, 3
    vmovapd     ymm14, ymm0
    add         rbp, 128
    add         r12, 128
    add         rax, 128
    jle         1b

    # The top limb is the carry alone: it has no column, so no excess and no bias.
    vsubpd      ymm0, ymm0, [rdx + {bias}]
    vmovapd     ymm6, [rdx + {excess} + 32]
    vfmadd231pd ymm0, ymm6, [rdx + {base}]
    vfmadd231pd ymm0, ymm15, [rdx + {unit}]
    vmovapd     [rbp], ymm0
.endm

.macro rsa_montgomery name, square
    .globl      \name
    .hidden     \name
    .type       \name, @function
    .p2align    6
\name:
    push        rbx
    push        rbp
    push        r12
    lea         r11, [rdi + rcx - 32]
    lea         rbx, [rdx + rcx + {multipliers}]
    lea         r10, [rbx + rcx + 128]
    vmovapd     ymm9, [rdx + {two}]
    rsa_lower_columns \square
    rsa_middle_columns \square
    rsa_upper_columns \square
    vzeroupper
    pop         r12
    pop         rbp
    pop         rbx
    ret
    .size       \name, . - \name
.endm

# Starting on a page fixes where the code falls in the caches, whatever else is linked.
.pushsection .text.manyshake_rsa, "ax", @progbits
.p2align 12
rsa_montgomery manyshake_rsa_square, 1
rsa_montgomery manyshake_rsa_multiply, 0
.popsection

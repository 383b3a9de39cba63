# The schoolbook product, a block of neighbouring columns at a time. See `montgomery.s` for the
# registers.
#
# A block begins with its ragged edge, where the columns differ in length, and goes on with rows
# that add one product to every column. Row r multiplies limb -r from r8 by limb r + k from r9 for
# column k. The upper half of a product is the lower half of the reversed operands, so it is the
# same code with `step` = -32 in place of 32, and its columns come in reverse.

# Column k = ymm4 * limb.
.macro rsa_first_product k, limb:vararg
    vmovapd     ymm\k, [rdx + {bias}]
    vfmadd231pd ymm\k, ymm4, \limb
    vsubpd      ymm1\k, ymm\k, [rdx + {bias}]
    vfmsub231pd ymm1\k, ymm4, \limb
.endm

# Column k += ymm4 * limb.
.macro rsa_add_product k, limb:vararg
    vmovapd     ymm6, ymm\k
    vfmadd231pd ymm\k, ymm4, \limb
    vsubpd      ymm6, ymm6, ymm\k
    vfmadd231pd ymm6, ymm4, \limb
    vaddpd      ymm1\k, ymm1\k, ymm6
.endm

# ymm4 = limb, doubled in a square, where each cross term stands for two.
.macro rsa_row_factor square, limb:vararg
  .if \square
    vmulpd      ymm4, ymm9, \limb
  .else
    vmovapd     ymm4, \limb
  .endif
.endm

# Adds rows to `width` columns, `unroll` at a time, until r8 reaches `end`.
.macro rsa_rows square, step, width, unroll, end
    cmp         r8, \end
    je          3f
2:
  .irp r, 1, 2, 3, 4
  .if \r <= \unroll
    rsa_row_factor \square, [r8 - \r * \step]
    .irp k, 0, 1, 2, 3
    .if \k < \width
      rsa_add_product \k, [r9 + (\r + \k) * \step]
    .endif
    .endr
  .endif
  .endr
    sub         r8, \unroll * \step
    add         r9, \unroll * \step
    cmp         r8, \end
    jne         2b
3:
.endm

# The edge of `width` columns of a square: the terms nearest to the diagonal at r8.
.macro rsa_diagonal step, width
    mov         r9, r8
    vmovapd     ymm4, [r8]
    rsa_first_product 0, ymm4
    vaddpd      ymm4, ymm4, ymm4
  .irp k, 1, 2, 3
  .if \k < \width
    rsa_first_product \k, [r8 + \k * \step]
  .endif
  .endr
    vmovapd     ymm4, [r8 + \step]
    rsa_add_product 2, ymm4
  .if \width == 4
    vaddpd      ymm4, ymm4, ymm4
    rsa_add_product 3, [r8 + 2 * \step]
  .endif
.endm

# The edge of four columns of a general product: the terms from limb r8 of x onwards.
.macro rsa_triangle step
  .irp i, 0, 1, 2, 3
    vmovapd     ymm4, [r8 + \i * \step]
    .irp k, 0, 1, 2, 3
    .if \i == 0
      rsa_first_product \k, [r9 + \k * \step]
    .elseif \k >= \i
      rsa_add_product \k, [r9 + (\k - \i) * \step]
    .endif
    .endr
  .endr
.endm

# The four columns that begin rax bytes from one end of the product. `x` and `y` point to the
# limbs at that end, and `inwards` is the instruction that moves away from it.
.macro rsa_outer_block square, step, inwards, x, y
    mov         r8, \x
  .if \square
    mov         r9, rax
    shr         r9, 1
    \inwards    r8, r9
    rsa_diagonal \step, 4
    rsa_rows    1, \step, 4, 2, \x
  .else
    \inwards    r8, rax
    mov         r9, \y
    rsa_triangle \step
    rsa_rows    0, \step, 4, 2, \x
  .endif
.endm

# Columns N-2, N-1 and N. The last has no term with x[0], and the first none with x[N-1].
.macro rsa_middle_block square
    lea         rbp, [rdi + 32]
  .if \square
    shr         rax, 1
    lea         r8, [rdi + rax]
    rsa_diagonal 32, 3
    rsa_rows    1, 32, 3, 1, rbp
  .else
    mov         r8, r11
    lea         r9, [rsi - 32]
    vmovapd     ymm4, [r8]
    vmovapd     ymm0, [rdx + {bias}]
    vxorpd      ymm10, ymm10, ymm10
    rsa_first_product 1, [rsi]
    rsa_first_product 2, [rsi + 32]
    rsa_rows    0, 32, 3, 2, rbp
  .endif
    rsa_row_factor \square, [rdi]
    rsa_add_product 0, [r9 + 32]
    rsa_add_product 1, [r9 + 64]
.endm

#include "gpu/load.h"

/*
 * The driver compiles this for whatever GPU it has. Each kernel stores a result, or the compiler
 * would drop its work. The arithmetic is x * x - 1.9, which stays within 1.9 of zero and never
 * settles, so the cores draw what they would on real data. The traffic is a walk through the
 * buffer in which the threads read side by side.
 */
#define ENTRY(name)                                                                        \
    ".visible .entry " name "(.param .u64 buffer, .param .u32 rounds, .param .u32 mask)\n" \
    "{\n"                                                                                  \
    "    .reg .pred more;\n"                                                               \
    "    .reg .u32 left, block, width, thread, all, cell, last, w, x, y, z, sum;\n"        \
    "    .reg .u64 base, own, from;\n"                                                     \
    "    .reg .f32 a, b, c, d;\n"                                                          \
    "    ld.param.u64 base, [buffer];\n"                                                   \
    "    ld.param.u32 left, [rounds];\n"                                                   \
    "    ld.param.u32 last, [mask];\n"                                                     \
    "    cvta.to.global.u64 base, base;\n"                                                 \
    "    mov.u32 block, %ctaid.x;\n"                                                       \
    "    mov.u32 width, %ntid.x;\n"                                                        \
    "    mov.u32 thread, %tid.x;\n"                                                        \
    "    mad.lo.u32 cell, block, width, thread;\n"                                         \
    "    and.b32 cell, cell, last;\n"                                                      \
    "    mad.wide.u32 own, cell, 16, base;\n"

#define MULTIPLY_ADD                  \
    "    fma.rn.f32 a, a, a, -1.9;\n" \
    "    fma.rn.f32 b, b, b, -1.9;\n" \
    "    fma.rn.f32 c, c, c, -1.9;\n" \
    "    fma.rn.f32 d, d, d, -1.9;\n"

#define REPEAT                         \
    "    sub.u32 left, left, 1;\n"     \
    "    setp.ne.u32 more, left, 0;\n" \
    "    @more bra round;\n"

/* clang-format off */
const char load_ptx[] =
    ".version 5.0\n"
    ".target sm_60\n"
    ".address_size 64\n"

    ENTRY("arithmetic")
    "    cvt.rn.f32.u32 a, thread;\n"
    "    mul.f32 b, a, 0.001;\n"
    "    mul.f32 c, a, 0.002;\n"
    "    mul.f32 d, a, 0.003;\n"
    "    mul.f32 a, a, 0.005;\n"
    "round:\n"
    MULTIPLY_ADD MULTIPLY_ADD REPEAT
    "    st.global.v4.f32 [own], {a, b, c, d};\n"
    "    ret;\n"
    "}\n"

    ENTRY("traffic")
    "    mov.u32 all, %nctaid.x;\n"
    "    mul.lo.u32 all, all, width;\n"
    "    mov.u32 sum, 0;\n"
    "round:\n"
    "    add.u32 cell, cell, all;\n"
    "    and.b32 cell, cell, last;\n"
    "    mad.wide.u32 from, cell, 16, base;\n"
    "    ld.global.v4.u32 {w, x, y, z}, [from];\n"
    "    xor.b32 w, w, x;\n"
    "    xor.b32 y, y, z;\n"
    "    add.u32 sum, sum, w;\n"
    "    add.u32 sum, sum, y;\n"
    REPEAT
    "    st.global.u32 [own], sum;\n"
    "    ret;\n"
    "}\n";
/* clang-format on */

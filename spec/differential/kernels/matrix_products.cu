// Every form of mma and wmma.mma, on registers that are drawn one by one. Each register of a result gets a column.
#include "common.cuh"

// An integer has no exponent. A tf32 is drawn as a float, so that the bits which it ignores are set.
struct Format { int exponent, fraction; };
#define FORMAT_f16 Format{5, 10}
#define FORMAT_bf16 Format{8, 7}
#define FORMAT_tf32 Format{8, 23}
#define FORMAT_f32 Format{8, 23}
#define FORMAT_f64 Format{11, 52}
#define FORMAT_e4m3 Format{4, 3}
#define FORMAT_e5m2 Format{5, 2}
#define FORMAT_s32 Format{0, 32}
#define FORMAT_s8 Format{0, 8}
#define FORMAT_u8 Format{0, 8}
#define FORMAT_s4 Format{0, 4}
#define FORMAT_u4 Format{0, 4}
#define FORMAT_b1 Format{0, 1}

// Each block draws its floats in one of these ways. The last is only for the accumulator of products that underflow.
enum Spread { NEAR_ONE, WIDE, TINY, SOME_SPECIAL, MOSTLY_ZERO, HUGE, UNDERFLOWING, TINY_OR_ZERO };
constexpr int SPREADS = UNDERFLOWING + 1;
enum Metadata { ORDERED, ANY_ORDER, ONE_OF_TWO };

template <class R> struct Fragments {
  R d[8], a[8], b[8], c[8];
  u32 metadata;
  u64 state;
  R* out;

  __device__ Fragments(const u32* in, R* out) : d{}, a{}, b{}, c{}, metadata(0), state(in[id()]), out(out + id()) {}

  __device__ u32 random() {
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return state >> 32;
  }

  __device__ u64 number(Format format, int spread) {
    int top = (1 << format.exponent) - 1, bias = top / 2;
    u32 dice = random(), pick = dice >> 16;
    u64 high = random();
    u64 sign = dice >> 15 & 1, fraction = (high << 32 | random()) >> (64 - format.fraction);
    int exponent = bias - 2 + pick % 4;
    if (spread == WIDE || spread == MOSTLY_ZERO) exponent = bias - 7 + pick % 13;
    if (spread == TINY || spread == TINY_OR_ZERO) exponent = pick % 3, fraction >>= dice % 4 * format.fraction / 3;
    if (spread == TINY_OR_ZERO && dice / 4 % 4) exponent = fraction = 0;
    if (spread == UNDERFLOWING) exponent = max(0, bias / 2 - lane() / 4 * (format.exponent / 4) - int(pick % 3));
    if (spread == HUGE) exponent = top - 1 - pick % 4;
    if (spread == MOSTLY_ZERO && dice % 4) exponent = fraction = 0, sign = lane() / 4 % 2;
    if (spread == SOME_SPECIAL && dice % 128 < 6) exponent = dice % 128 < 3 ? top : 0, fraction *= dice % 128 % 3 == 0;
    return (sign << format.exponent | exponent) << format.fraction | fraction;
  }

  // Half of the 32-bit integers are close to overflowing.
  __device__ R draw(Format format, int spread) {
    if (!format.exponent) {
      u32 bits = random(), dice = random() >> 16;
      return format.fraction == 32 && dice % 2 ? 0x80000000u + (int(bits) >> (14 + dice / 2 % 14)) : bits;
    }
    R packed = 0;
    for (int bit = 0; bit < 8 * sizeof(R); bit += 1 + format.exponent + format.fraction) packed |= number(format, spread) << bit;
    return packed;
  }

  __device__ __noinline__ void fill(R* registers, int count, Format format, int spread) {
#pragma unroll 1
    for (int i = 0; i < count; i++) registers[i] = draw(format, spread);
  }

  __device__ __noinline__ void prepare(Format of_a, int in_a, Format of_b, int in_b, Format of_c, int in_c) {
    int spread = blockIdx.x % SPREADS;
    fill(a, in_a, of_a, spread);
    fill(b, in_b, of_b, spread == TINY || spread == HUGE ? NEAR_ONE : spread);
    fill(c, in_c, of_c, spread == UNDERFLOWING ? TINY_OR_ZERO : spread);
    __syncwarp();
  }

  // Each nibble is two indices, which must differ.
  __device__ __noinline__ void choose(Metadata kind) {
    u64 nibbles = kind == ONE_OF_TWO ? 0xe4e4e4e4e4e4 : kind == ORDERED ? 0x489cde489cde : 0x489cde12637b;
    for (int i = 0; i < 8; i++) metadata = metadata << 4 | (nibbles >> (random() >> 16) % 12 * 4 & 15);
  }

  __device__ __noinline__ void write(int count) {
    for (int i = 0; i < count; i++, out += threads()) *out = d[i];
  }
};

#define D2 "{%0, %1}"
#define D4 "{%0, %1, %2, %3}"
#define D8 "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define A1 "{%8}"
#define A2 "{%8, %9}"
#define A4 "{%8, %9, %10, %11}"
#define A8 "{%8, %9, %10, %11, %12, %13, %14, %15}"
#define B1 "{%16}"
#define B2 "{%16, %17}"
#define B4 "{%16, %17, %18, %19}"
#define B8 "{%16, %17, %18, %19, %20, %21, %22, %23}"
#define C2 "{%24, %25}"
#define C4 "{%24, %25, %26, %27}"
#define C8 "{%24, %25, %26, %27, %28, %29, %30, %31}"
#define EIGHT(R, x) R(x[0]), R(x[1]), R(x[2]), R(x[3]), R(x[4]), R(x[5]), R(x[6]), R(x[7])

// One instruction on the fragments `f`. R is the constraint letter, and nd to nc count the registers of each operand.
#define PRODUCT(R, op, ta, tb, tc, nd, na, nb, nc, rest)                 \
  f.prepare(FORMAT_##ta, na, FORMAT_##tb, nb, FORMAT_##tc, nc);          \
  asm volatile(op " " D##nd ", " A##na ", " B##nb ", " C##nc rest ";"    \
               : EIGHT("+" #R, f.d)                                      \
               : EIGHT(#R, f.a), EIGHT(#R, f.b), EIGHT(#R, f.c), "r"(f.metadata)); \
  f.write(nd);
#define TYPES(d, a, b, c) "." #d "." #a "." #b "." #c
#define MMA(shape, ta, tb, tc, na, nb, nc, option) \
  PRODUCT(r, "mma.sync.aligned." #shape ".row.col" TYPES(tc, ta, tb, tc) option, ta, tb, tc, nc, na, nb, nc, "")
#define MMA_F64(shape, na, nb, nc, rounding) \
  PRODUCT(l, "mma.sync.aligned." #shape ".row.col" TYPES(f64, f64, f64, f64) rounding, f64, f64, f64, nc, na, nb, nc, "")
#define QUAD_PAIRS(layouts, td, tc, nd, nc) \
  PRODUCT(r, "mma.sync.aligned.m8n8k4" layouts TYPES(td, f16, f16, tc), f16, f16, tc, nd, 2, 2, nc, "")
#define SPARSE_ORDERED "mma.sp::ordered_metadata"
#define SPARSE_ANY_ORDER "mma.sp"
#define SPARSE_ONE_OF_TWO "mma.sp"
#define SPARSE(kind, shape, ta, tb, tc, nab, nc, selector, option) \
  f.choose(kind);                                                  \
  PRODUCT(r, SPARSE_##kind ".sync.aligned." #shape ".row.col" TYPES(tc, ta, tb, tc) option, ta, tb, tc, nc, nab, nab, nc, ", %32, " #selector)
#define WMMA_F16(layouts, shape, td, tc, nd, nc) \
  PRODUCT(r, "wmma.mma.sync.aligned" layouts "." #shape "." #td "." #tc, f16, f16, tc, nd, 8, 8, nc, "")
#define WMMA(layouts, shape, tab, tc, na, nb, nc, option) \
  PRODUCT(r, "wmma.mma.sync.aligned" layouts "." #shape TYPES(tc, tab, tab, tc) option, tab, tab, tc, nc, na, nb, nc, "")
#define WMMA_F64(layouts, rounding) \
  PRODUCT(l, "wmma.mma.sync.aligned" layouts ".m8n8k4" rounding TYPES(f64, f64, f64, f64), f64, f64, f64, 2, 1, 1, 2, "")
#define WMMA_BITS(op) \
  PRODUCT(r, "wmma.mma" op ".popc.sync.aligned.row.col.m8n8k128" TYPES(s32, b1, b1, s32), b1, b1, s32, 2, 1, 1, 2, "")
#define LAYOUTS(FORM, ...) \
  FORM(".row.col", __VA_ARGS__) FORM(".row.row", __VA_ARGS__) FORM(".col.col", __VA_ARGS__) FORM(".col.row", __VA_ARGS__)
#define SIGNS(shape, s, u, na, nb, nc)                                                     \
  MMA(shape, s, s, s32, na, nb, nc, "") MMA(shape, u, s, s32, na, nb, nc, ".satfinite")    \
  MMA(shape, u, u, s32, na, nb, nc, "") MMA(shape, s, u, s32, na, nb, nc, ".satfinite")

//: bits; grid 7; block 32
__global__ void mma_halves(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  MMA(m16n8k8, f16, f16, f32, 2, 1, 4, "") MMA(m16n8k16, f16, f16, f32, 4, 2, 4, "")
  MMA(m16n8k8, f16, f16, f16, 2, 1, 2, "") MMA(m16n8k16, f16, f16, f16, 4, 2, 2, "")
}

//: bits; grid 7; block 32
__global__ void mma_bfloats_and_tf32(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  MMA(m16n8k8, bf16, bf16, f32, 2, 1, 4, "") MMA(m16n8k16, bf16, bf16, f32, 4, 2, 4, "")
  MMA(m16n8k4, tf32, tf32, f32, 2, 1, 4, "") MMA(m16n8k8, tf32, tf32, f32, 4, 2, 4, "")
}

//: bits; grid 7; block 32
__global__ void mma_8_bit_floats(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  MMA(m16n8k32, e4m3, e4m3, f32, 4, 2, 4, "") MMA(m16n8k32, e5m2, e4m3, f32, 4, 2, 4, "")
  MMA(m16n8k16, e5m2, e5m2, f32, 2, 1, 4, "")
  MMA(m16n8k32, e4m3, e5m2, f16, 4, 2, 2, "") MMA(m16n8k16, e4m3, e4m3, f16, 2, 1, 2, "")
}

//: bits; block 32; columns 80
__global__ void mma_quad_pair_layouts(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  LAYOUTS(QUAD_PAIRS, f32, f32, 8, 8) LAYOUTS(QUAD_PAIRS, f16, f16, 4, 4) LAYOUTS(QUAD_PAIRS, f32, f16, 8, 4)
}

//: bits; grid 7; block 32
__global__ void mma_quad_pair_rounding(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  QUAD_PAIRS(".row.col", f32, f32, 8, 8) QUAD_PAIRS(".row.col", f16, f16, 4, 4)
}

//: bits; block 32
__global__ void mma_doubles(const u32* in, u64* out) {
  Fragments<u64> f(in, out);
  MMA_F64(m8n8k4, 1, 1, 2, "") MMA_F64(m16n8k4, 2, 1, 4, "") MMA_F64(m16n8k8, 4, 2, 4, "") MMA_F64(m16n8k16, 8, 4, 4, "")
  MMA_F64(m16n8k4, 2, 1, 4, ".rz") MMA_F64(m16n8k8, 4, 2, 4, ".rp")
}

//: bits; grid 7; block 32
__global__ void mma_double_rounding(const u32* in, double* out) {
  Fragments<u64> f(in, reinterpret_cast<u64*>(out));
  MMA_F64(m8n8k4, 1, 1, 2, ".rn") MMA_F64(m8n8k4, 1, 1, 2, ".rm")
}

//: bits; block 32; columns 80
__global__ void mma_integers(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  SIGNS(m8n8k16, s8, u8, 1, 1, 2) SIGNS(m16n8k16, s8, u8, 2, 1, 4) SIGNS(m16n8k32, s8, u8, 4, 2, 4)
  SIGNS(m8n8k32, s4, u4, 1, 1, 2) SIGNS(m16n8k32, s4, u4, 2, 1, 4) SIGNS(m16n8k64, s4, u4, 4, 2, 4)
}

//: bits; block 32
__global__ void mma_bits(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  MMA(m8n8k128, b1, b1, s32, 1, 1, 2, ".and.popc") MMA(m8n8k128, b1, b1, s32, 1, 1, 2, ".xor.popc")
  MMA(m16n8k128, b1, b1, s32, 2, 1, 4, ".and.popc") MMA(m16n8k128, b1, b1, s32, 2, 1, 4, ".xor.popc")
  MMA(m16n8k256, b1, b1, s32, 4, 2, 4, ".and.popc") MMA(m16n8k256, b1, b1, s32, 4, 2, 4, ".xor.popc")
}

//: bits; block 32; columns 64
__global__ void mma_sparse_floats(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  SPARSE(ORDERED, m16n8k16, f16, f16, f32, 2, 4, 0, "") SPARSE(ANY_ORDER, m16n8k16, f16, f16, f16, 2, 2, 1, "")
  SPARSE(ORDERED, m16n8k16, bf16, bf16, f32, 2, 4, 2, "") SPARSE(ANY_ORDER, m16n8k16, f16, f16, f32, 2, 4, 3, "")
  SPARSE(ORDERED, m16n8k32, bf16, bf16, f32, 4, 4, 0, "") SPARSE(ANY_ORDER, m16n8k32, f16, f16, f16, 4, 2, 1, "")
  SPARSE(ONE_OF_TWO, m16n8k8, tf32, tf32, f32, 2, 4, 0, "") SPARSE(ONE_OF_TWO, m16n8k8, tf32, tf32, f32, 2, 4, 1, "")
  SPARSE(ONE_OF_TWO, m16n8k8, tf32, tf32, f32, 2, 4, 2, "") SPARSE(ONE_OF_TWO, m16n8k8, tf32, tf32, f32, 2, 4, 3, "")
  SPARSE(ONE_OF_TWO, m16n8k16, tf32, tf32, f32, 4, 4, 1, "")
  SPARSE(ORDERED, m16n8k64, e4m3, e4m3, f32, 4, 4, 0, "") SPARSE(ANY_ORDER, m16n8k64, e4m3, e5m2, f32, 4, 4, 0, "")
}

//: bits; grid 7; block 32
__global__ void mma_sparse_rounding(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  SPARSE(ORDERED, m16n8k32, f16, f16, f32, 4, 4, 1, "") SPARSE(ONE_OF_TWO, m16n8k16, tf32, tf32, f32, 4, 4, 0, "")
  SPARSE(ORDERED, m16n8k64, e5m2, e4m3, f32, 4, 4, 0, "")
}

//: bits; block 32
__global__ void mma_sparse_integers(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  SPARSE(ORDERED, m16n8k32, s8, s8, s32, 2, 4, 0, "") SPARSE(ANY_ORDER, m16n8k32, u8, s8, s32, 2, 4, 1, ".satfinite")
  SPARSE(ORDERED, m16n8k64, s8, u8, s32, 4, 4, 0, ".satfinite") SPARSE(ANY_ORDER, m16n8k64, u8, u8, s32, 4, 4, 0, "")
  SPARSE(ORDERED, m16n8k64, s4, s4, s32, 2, 4, 0, "") SPARSE(ANY_ORDER, m16n8k64, u4, s4, s32, 2, 4, 1, ".satfinite")
  SPARSE(ORDERED, m16n8k128, s4, u4, s32, 4, 4, 0, ".satfinite") SPARSE(ANY_ORDER, m16n8k128, u4, u4, s32, 4, 4, 0, "")
}

// A loaded fragment of halves holds each element more than once. Here the copies differ, which shows the one that counts.
//: bits; block 32; columns 160
__global__ void wmma_halves(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  LAYOUTS(WMMA_F16, m16n16k16, f32, f32, 8, 8) LAYOUTS(WMMA_F16, m32n8k16, f32, f32, 8, 8) LAYOUTS(WMMA_F16, m8n32k16, f32, f32, 8, 8)
  LAYOUTS(WMMA_F16, m16n16k16, f16, f16, 4, 4) LAYOUTS(WMMA_F16, m32n8k16, f16, f16, 4, 4) LAYOUTS(WMMA_F16, m8n32k16, f16, f16, 4, 4)
}

//: bits; block 32
__global__ void wmma_mixed_accumulators(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  WMMA_F16(".row.col", m16n16k16, f32, f16, 8, 4) WMMA_F16(".col.row", m16n16k16, f16, f32, 4, 8)
  WMMA_F16(".row.row", m32n8k16, f32, f16, 8, 4) WMMA_F16(".col.col", m32n8k16, f16, f32, 4, 8)
  WMMA_F16(".col.col", m8n32k16, f32, f16, 8, 4) WMMA_F16(".row.row", m8n32k16, f16, f32, 4, 8)
}

//: bits; block 32; columns 128
__global__ void wmma_bfloats_and_tf32(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  LAYOUTS(WMMA, m16n16k16, bf16, f32, 4, 4, 8, "") LAYOUTS(WMMA, m32n8k16, bf16, f32, 8, 2, 8, "")
  LAYOUTS(WMMA, m8n32k16, bf16, f32, 2, 8, 8, "") LAYOUTS(WMMA, m16n16k8, tf32, f32, 4, 4, 8, "")
}

//: bits; block 32; columns 128
__global__ void wmma_integers(const u32* in, u32* out) {
  Fragments<u32> f(in, out);
  LAYOUTS(WMMA, m16n16k16, s8, s32, 2, 2, 8, ".satfinite") LAYOUTS(WMMA, m32n8k16, u8, s32, 4, 1, 8, "")
  LAYOUTS(WMMA, m8n32k16, s8, s32, 1, 4, 8, "") WMMA(".row.col", m8n32k16, u8, s32, 1, 4, 8, ".satfinite")
  WMMA(".row.col", m8n8k32, s4, s32, 1, 1, 2, ".satfinite") WMMA(".row.col", m8n8k32, u4, s32, 1, 1, 2, "")
  WMMA_BITS(".xor") WMMA_BITS(".and")
}

//: bits; block 32
__global__ void wmma_doubles(const u32* in, u64* out) {
  Fragments<u64> f(in, out);
  LAYOUTS(WMMA_F64, "") WMMA_F64(".row.col", ".rz") WMMA_F64(".row.col", ".rm") WMMA_F64(".row.col", ".rp")
}

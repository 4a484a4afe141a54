// Every form of wmma.load, wmma.store, ldmatrix, stmatrix and movmatrix. Each register that is loaded gets a column.
#include "common.cuh"

constexpr int WORDS = 1280;

// A tile of shared memory, and the registers of a fragment.
template <class R> struct Moves {
  R x[8];
  u32 *tile, *out;

  __device__ Moves(u32* tile, u32* out) : x{}, tile(tile), out(out + id()) {}

  __device__ u32 address() { return __cvta_generic_to_shared(tile); }

  // Each 16 bits hold their own index, unless that would leave narrower elements alike.
  __device__ __noinline__ void number_tile(bool is_scrambled) {
    for (u32 i = lane(); i < WORDS; i += 32) tile[i] = is_scrambled ? (i * i + i + 1) * 2654435761u : (2 * i + 1) << 16 | 2 * i;
    __syncwarp();
  }

  __device__ __noinline__ void write_registers(int count) {
    for (int i = 0; i < count; i++)
      for (int bit = 0; bit < 8 * sizeof(R); bit += 32, out += threads()) *out = x[i] >> bit;
  }

  __device__ __noinline__ void number_registers() {
    for (int i = 0; i < 8; i++) x[i] = R(0x0004000300020001ull + 0x0001000100010001ull * (lane() << 8 | i << 4));
    for (int i = lane(); i < WORDS; i += 32) tile[i] = 0;
    __syncwarp();
  }

  __device__ __noinline__ void write_tile(int words) {
    __syncwarp();
    for (int i = lane(); i < words; i += 32, out += threads()) *out = tile[i];
    __syncwarp();
  }
};

#define MOVES(R)                            \
  __shared__ __align__(128) u32 tile[WORDS]; \
  Moves<R> m(tile, out);
#define X1 "{%0}"
#define X2 "{%0, %1}"
#define X4 "{%0, %1, %2, %3}"
#define X8 "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define EIGHT(R, x) R(x[0]), R(x[1]), R(x[2]), R(x[3]), R(x[4]), R(x[5]), R(x[6]), R(x[7])
// R is the constraint letter, and n counts the registers. The stride is text that follows the other operands.
#define LOAD(layout, R, matrix, shape, type, n, stride)                                                    \
  asm volatile("wmma.load." #matrix ".sync.aligned" layout "." #shape ".shared." #type " " X##n ", [%8]" stride ";" \
               : EIGHT("+" #R, m.x) : "r"(m.address()) : "memory");                                        \
  m.write_registers(n);
#define STORE(layout, R, shape, type, n, stride, words)                                              \
  m.number_registers();                                                                              \
  asm volatile("wmma.store.d.sync.aligned" layout "." #shape ".shared." #type " [%8], " X##n stride ";" \
               :: EIGHT(#R, m.x), "r"(m.address()) : "memory");                                      \
  m.write_tile(words);
#define LAYOUTS(FORM, ...) FORM(".row", __VA_ARGS__) FORM(".col", __VA_ARGS__)
#define FACTORS(shape, type, na, nb, stride) LAYOUTS(LOAD, r, a, shape, type, na, stride) LAYOUTS(LOAD, r, b, shape, type, nb, stride)
#define SUMS(type, n, stride)                                                                    \
  LAYOUTS(LOAD, r, c, m16n16k16, type, n, stride) LAYOUTS(LOAD, r, c, m32n8k16, type, n, stride) \
  LAYOUTS(LOAD, r, c, m8n32k16, type, n, stride)
#define STORES(type, n, stride, words)                                                                         \
  LAYOUTS(STORE, r, m16n16k16, type, n, stride, words) LAYOUTS(STORE, r, m32n8k16, type, n, stride, words) \
  LAYOUTS(STORE, r, m8n32k16, type, n, stride, words)
// The rows are out of order, and lanes that name none have an address all the same.
#define ROW(m) (m.address() + lane() * 13 % 32 * 16)
#define LDMATRIX(n, options)                                                                                       \
  asm volatile("ldmatrix.sync.aligned.m8n8.x" #n options ".b16 " X##n ", [%8];" : EIGHT("+r", m.x) : "r"(ROW(m)) : "memory"); \
  m.write_registers(n);
#define STMATRIX(n, options)                                                                                     \
  m.number_registers();                                                                                          \
  asm volatile("stmatrix.sync.aligned.m8n8.x" #n options ".b16 [%8], " X##n ";" :: EIGHT("r", m.x), "r"(ROW(m)) : "memory"); \
  m.write_tile(128);

//: bits; block 32; columns 200
__global__ void wmma_load_16_bit_factors(const u32* in, u32* out) {
  MOVES(u32)
  m.number_tile(false);
  FACTORS(m16n16k16, f16, 8, 8, ", 40") FACTORS(m32n8k16, f16, 8, 8, ", 40") FACTORS(m8n32k16, f16, 8, 8, ", 40")
  FACTORS(m16n16k16, bf16, 4, 4, ", 40") FACTORS(m32n8k16, bf16, 8, 2, ", 40") FACTORS(m8n32k16, bf16, 2, 8, ", 40")
}

//: bits; block 32; columns 100
__global__ void wmma_load_other_factors(const u32* in, u32* out) {
  MOVES(u32)
  m.number_tile(true);
  FACTORS(m16n16k16, s8, 2, 2, ", 48") FACTORS(m32n8k16, s8, 4, 1, ", 48") FACTORS(m8n32k16, s8, 1, 4, ", 48")
  FACTORS(m16n16k16, u8, 2, 2, ", 32") FACTORS(m32n8k16, u8, 4, 1, ", 32") FACTORS(m8n32k16, u8, 1, 4, ", 32")
  FACTORS(m16n16k8, tf32, 4, 4, ", 20")
  LOAD(".row", r, a, m8n8k32, s4, 1, ", 96") LOAD(".col", r, b, m8n8k32, s4, 1, ", 96")
  LOAD(".row", r, a, m8n8k32, u4, 1, ", 64") LOAD(".col", r, b, m8n8k32, u4, 1, ", 64")
  LOAD(".row", r, a, m8n8k128, b1, 1, ", 384") LOAD(".col", r, b, m8n8k128, b1, 1, ", 384")
}

//: bits; block 32; columns 160
__global__ void wmma_load_accumulators(const u32* in, u32* out) {
  MOVES(u32)
  m.number_tile(false);
  SUMS(f16, 4, ", 40") SUMS(f32, 8, ", 40") SUMS(s32, 8, ", 40")
  LAYOUTS(LOAD, r, c, m16n16k8, f32, 8, ", 40") LAYOUTS(LOAD, r, c, m8n8k32, s32, 2, ", 40") LAYOUTS(LOAD, r, c, m8n8k128, s32, 2, ", 40")
}

//: bits; block 32; columns 160
__global__ void wmma_load_without_stride(const u32* in, u32* out) {
  MOVES(u32)
  m.number_tile(false);
  FACTORS(m32n8k16, f16, 8, 8, "") FACTORS(m8n32k16, bf16, 2, 8, "") FACTORS(m16n16k8, tf32, 4, 4, "") SUMS(f32, 8, "")
  LOAD(".row", r, a, m8n8k32, s4, 1, "") LOAD(".col", r, b, m8n8k128, b1, 1, "")
}

//: bits; block 32; columns 800
__global__ void wmma_store_accumulators(const u32* in, u32* out) {
  MOVES(u32)
  STORES(f16, 4, ", 40", 640) STORES(f32, 8, ", 40", WORDS) STORES(s32, 8, "", 256)
  LAYOUTS(STORE, r, m16n16k8, f32, 8, "", 256) LAYOUTS(STORE, r, m8n8k32, s32, 2, ", 16", 128) LAYOUTS(STORE, r, m8n8k128, s32, 2, "", 64)
}

//: bits; block 32
__global__ void wmma_move_doubles(const u32* in, u32* out) {
  MOVES(u64)
  m.number_tile(false);
  LAYOUTS(LOAD, l, a, m8n8k4, f64, 1, ", 12") LAYOUTS(LOAD, l, b, m8n8k4, f64, 1, ", 12") LAYOUTS(LOAD, l, c, m8n8k4, f64, 2, ", 12")
  __syncwarp();
  LAYOUTS(STORE, l, m8n8k4, f64, 2, ", 12", 192)
}

//: bits; block 32
__global__ void load_matrices(const u32* in, u32* out) {
  MOVES(u32)
  m.number_tile(false);
  LDMATRIX(1, ".shared") LDMATRIX(2, ".shared") LDMATRIX(4, ".shared::cta")
  LDMATRIX(1, ".trans.shared") LDMATRIX(2, ".trans.shared") LDMATRIX(4, ".trans.shared")
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.b16 {%0, %1}, [%2+32];" : "=r"(m.x[0]), "=r"(m.x[1]) : "l"(tile + lane() * 12) : "memory");
  m.write_registers(2);
}

//: bits; block 32
__global__ void store_matrices(const u32* in, u32* out) {
  MOVES(u32)
  STMATRIX(1, ".shared") STMATRIX(2, ".shared") STMATRIX(4, ".shared::cta")
  STMATRIX(1, ".trans.shared") STMATRIX(2, ".trans.shared") STMATRIX(4, ".trans.shared")
  m.number_registers();
  asm volatile("stmatrix.sync.aligned.m8n8.x2.b16 [%2+32], {%0, %1};" :: "r"(m.x[0]), "r"(m.x[1]), "l"(tile + lane() * 8) : "memory");
  m.write_tile(160);
}

//: bits; block 64
__global__ void transpose_matrix(const u32* in, u32* out) {
  u32 x = in[id()];
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(x));
  emit(out, x);
}

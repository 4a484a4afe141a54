// Tiled products as programs write them, with the C++ wmma API or with ldmatrix and mma.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
#include "common.cuh"

using namespace nvcuda;

// Four warps share a 32 x 32 product, from global memory. A is 32 x 32, and B is A's memory read by columns.
//: -2.0..2.0; block 128
__global__ void tiled_half_product(const __half* in, float* out) {
  int row = rank() / 64 * 16, column = rank() / 32 % 2 * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0.0f);
  for (int k = 0; k < 32; k += 16) {
    wmma::load_matrix_sync(a, in + row * 32 + k, 32);
    wmma::load_matrix_sync(b, in + column * 32 + k, 32);
    wmma::mma_sync(sum, a, b, sum);
  }
  for (int i = 0; i < sum.num_elements; i++) sum.x[i] = fmaxf(sum.x[i], -1.0f - i);
  wmma::store_matrix_sync(out + row * 32 + column, sum, 32, wmma::mem_row_major);
}

// Two layers, with the first one's result passed through padded shared memory.
//: -1.0..1.0; block 128
__global__ void tiled_half_layers(const __half* in, __half* out) {
  __shared__ __align__(32) __half hidden[32][40];
  int warp = rank() / 32;
  wmma::fragment<wmma::matrix_a, 32, 8, 16, __half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 32, 8, 16, __half, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 32, 8, 16, __half> sum;
  wmma::fill_fragment(sum, __float2half(0.25f));
  wmma::load_matrix_sync(a, in, 16);
  wmma::load_matrix_sync(b, in + 512 + warp * 128, 8);
  wmma::mma_sync(sum, a, b, sum);
  for (int i = 0; i < sum.num_elements; i++) sum.x[i] = __hmax(sum.x[i], __float2half(0.0f));
  wmma::store_matrix_sync(&hidden[0][warp / 2 * 16 + warp % 2 * 8], sum, 40, wmma::mem_row_major);
  __syncthreads();
  for (int k = 0; k < 32; k += 16) {
    wmma::load_matrix_sync(a, &hidden[0][k], 40);
    wmma::mma_sync(sum, a, b, sum);
  }
  wmma::store_matrix_sync(out + warp * 256, sum, 32, wmma::mem_col_major);
}

//: -2.0..2.0; block 64
__global__ void tiled_tf32_product(const float* in, float* out) {
  wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, wmma::col_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 8, wmma::precision::tf32, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 8, float> sum;
  wmma::load_matrix_sync(sum, in + rank() / 32 * 256, 16, wmma::mem_col_major);
  for (int k = 0; k < 16; k += 8) {
    wmma::load_matrix_sync(a, in + k * 16, 16);
    wmma::load_matrix_sync(b, in + 256 + k * 16, 16);
    for (int i = 0; i < a.num_elements; i++) a.x[i] = wmma::__float_to_tf32(a.x[i]);
    wmma::mma_sync(sum, a, b, sum);
  }
  wmma::store_matrix_sync(out + rank() / 32 * 256, sum, 16, wmma::mem_row_major);
}

//: bits; block 128
__global__ void tiled_byte_product(const i8* in, int* out) {
  wmma::fragment<wmma::matrix_a, 8, 32, 16, i8, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 8, 32, 16, i8, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 8, 32, 16, int> sum;
  wmma::fill_fragment(sum, 7);
  wmma::load_matrix_sync(a, in + rank() / 32 * 128, 16);
  wmma::load_matrix_sync(b, in + 512, 32);
  wmma::mma_sync(sum, a, b, sum, true);
  wmma::store_matrix_sync(out + rank() / 32 * 256, sum, 32, wmma::mem_row_major);
}

//: -2.0..2.0; block 32
__global__ void tiled_double_product(const double* in, double* out) {
  wmma::fragment<wmma::matrix_a, 8, 8, 4, double, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 8, 8, 4, double, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 8, 8, 4, double> sum;
  wmma::fill_fragment(sum, 0.0);
  for (int k = 0; k < 16; k += 4) {
    wmma::load_matrix_sync(a, in + k, 16);
    wmma::load_matrix_sync(b, in + 128 + k * 8, 8);
    wmma::mma_sync(sum, a, b, sum);
  }
  wmma::store_matrix_sync(out, sum, 8, wmma::mem_row_major);
}

// Each warp makes 16 x 8 of a 16 x 32 product. The 16-byte pieces of a row are swizzled in shared memory.
//: -2.0..2.0; block 128
__global__ void swizzled_bfloat_product(const __nv_bfloat16* in, float* out) {
  __shared__ uint4 tile[32][4];
  auto piece = [&](int row, int column) { return &tile[row][column ^ (row / 2 % 4)]; };
  *piece(rank() / 4, rank() % 4) = reinterpret_cast<const uint4*>(in)[rank()];
  __syncthreads();
  float d[4] = {};
  for (int k = 0; k < 2; k++) {
    u32 a[4], b[2];
    u32 of_a = __cvta_generic_to_shared(piece(lane() % 16, 2 * k + lane() / 16));
    u32 of_b = __cvta_generic_to_shared(piece(16 * k + lane() % 16, rank() / 32));
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(of_a) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];" : "=r"(b[0]), "=r"(b[1]) : "r"(of_b) : "memory");
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
  emit(out, d[0], d[1], d[2], d[3]);
}

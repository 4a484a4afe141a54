// The softmax of each row, by one warp, with cooperative groups.
#include <float.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include "check.h"

namespace cg = cooperative_groups;

__global__ void softmax(float* out, const float* in, int columns) {
  cg::thread_block_tile<32> warp = cg::tiled_partition<32>(cg::this_thread_block());
  in += blockIdx.x * columns;
  out += blockIdx.x * columns;
  float largest = -FLT_MAX, sum = 0;
  for (int i = warp.thread_rank(); i < columns; i += warp.size()) largest = fmaxf(largest, in[i]);
  largest = cg::reduce(warp, largest, cg::greater<float>());
  for (int i = warp.thread_rank(); i < columns; i += warp.size()) sum += expf(in[i] - largest);
  sum = cg::reduce(warp, sum, cg::plus<float>());
  for (int i = warp.thread_rank(); i < columns; i += warp.size()) out[i] = expf(in[i] - largest) / sum;
}

int main() {
  float *in = managed<float>(8 * 100), *out = managed<float>(8 * 100);
  softmax<<<8, 32>>>(out, in, 100);
  CHECK(cudaDeviceSynchronize());
  printf("%f\n", out[0]);
}

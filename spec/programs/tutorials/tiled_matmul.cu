// Multiplies square matrices in tiles of shared memory, and times it with events.
#include <cassert>
#include <vector>
#include "check.h"

template <int TILE> __global__ void matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float tileA[TILE][TILE], tileB[TILE][TILE];
  const int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    tileA[ty][tx] = row < n && start + tx < n ? a[row * n + start + tx] : 0;
    tileB[ty][tx] = col < n && start + ty < n ? b[(start + ty) * n + col] : 0;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < TILE; ++k) sum += tileA[ty][k] * tileB[k][tx];
    __syncthreads();
  }
  if (row < n && col < n) c[row * n + col] = sum;
}

int main() {
  const int n = 512;
  std::vector<float> ones(n * n, 1);
  float *a = managed<float>(n * n), *c = managed<float>(n * n), ms;
  CHECK(cudaMemcpy(a, ones.data(), ones.size() * sizeof(float), cudaMemcpyDefault));
  cudaEvent_t start, stop;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  cudaEventRecord(start);
  matmul<16><<<dim3(n / 16, n / 16), dim3(16, 16)>>>(a, a, c, n);
  cudaEventRecord(stop);
  CHECK(cudaEventSynchronize(stop));
  cudaEventElapsedTime(&ms, start, stop);
  assert(c[0] == n);
  printf("%.3f ms\n", ms);
}

// Estimates pi from the share of random points that fall in a quarter circle.
#include <curand_kernel.h>
#include <iomanip>
#include <iostream>
#include "check.h"

__device__ unsigned long long hits = 0;

__global__ void throwDarts(unsigned long long seed, int darts) {
  curandStatePhilox4_32_10_t state;
  curand_init(seed, blockIdx.x * blockDim.x + threadIdx.x, 0, &state);
  unsigned long long inside = 0;
  for (int dart = 0; dart < darts; dart++) inside += hypotf(curand_uniform(&state), curand_uniform(&state)) <= 1;
  atomicAdd(&hits, inside);
}

int main() {
  const int blocks = 64, threads = 256, darts = 1000;
  unsigned long long total;
  throwDarts<<<blocks, threads>>>(2024, darts);
  CHECK(cudaMemcpyFromSymbol(&total, hits, sizeof total));
  std::cout << std::setprecision(6) << 4.0 * total / (blocks * threads * darts) << std::endl;
}

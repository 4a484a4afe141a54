// SAXPY with a grid-stride loop, over unified memory.
#include <iostream>
#include <math.h>

__global__ void saxpy(size_t n, float a, const float* __restrict__ x, float* __restrict__ y) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) y[i] = a * x[i] + y[i];
}

int main() {
  const size_t n = 1 << 20;
  float *x, *y;
  cudaMallocManaged(&x, n * sizeof *x);
  cudaMallocManaged(&y, n * sizeof *y);
  for (size_t i = 0; i < n; i++) x[i] = 1, y[i] = 2;
  int multiprocessors;
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  saxpy<<<32 * multiprocessors, 256>>>(n, 2, x, y);
  cudaDeviceSynchronize();
  float worst = 0;
  for (size_t i = 0; i < n; i++) worst = fmax(worst, fabs(y[i] - 4));
  std::cout << "Largest error: " << worst << std::endl;
}

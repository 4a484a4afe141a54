// A one-dimensional convolution whose mask is in constant memory.
#include <cuda.h>
#include "check.h"

#define RADIUS 2
__constant__ float mask[2 * RADIUS + 1];

__global__ void convolve(const float* in, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0.0f;
  for (int j = -RADIUS; j <= RADIUS; j++)
    if (i + j >= 0 && i + j < n) sum += in[i + j] * mask[j + RADIUS];
  out[i] = sum;
}

int main() {
  const float weights[] = {1, 4, 6, 4, 1};
  float *in = managed<float>(100), *out = managed<float>(100);
  in[50] = 1;
  CHECK(cudaMemcpyToSymbol(mask, weights, sizeof weights));
  convolve<<<1, 128>>>(in, out, 100);
  CHECK(cudaDeviceSynchronize());
  printf("CUDA %d gives %g %g %g\n", CUDA_VERSION, out[49], out[50], out[51]);
}

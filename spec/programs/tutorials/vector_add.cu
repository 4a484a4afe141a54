// Adds two vectors, one element for each thread.
#include <stdio.h>
#include <stdlib.h>
#include "cuda_runtime.h"
#include "device_launch_parameters.h"

__global__ void vectorAdd(const float* a, const float* b, float* c, int n) {
  int i = blockDim.x * blockIdx.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

int main(void) {
  const int n = 50000;
  const size_t size = n * sizeof(float);
  float *h_a = (float*)malloc(size), *h_c = (float*)malloc(size), *d_a, *d_c;
  for (int i = 0; i < n; ++i) h_a[i] = rand() / (float)RAND_MAX;
  cudaMalloc((void**)&d_a, size);
  cudaMalloc((void**)&d_c, size);
  cudaMemcpy(d_a, h_a, size, cudaMemcpyHostToDevice);
  vectorAdd<<<(n + 255) / 256, 256>>>(d_a, d_a, d_c, n);
  cudaMemcpy(h_c, d_c, size, cudaMemcpyDeviceToHost);
  printf("%f + %f = %f\n", h_a[7], h_a[7], h_c[7]);
  cudaFree(d_a);
  cudaFree(d_c);
  free(h_a);
  free(h_c);
  return 0;
}

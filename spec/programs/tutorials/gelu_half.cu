// GELU in half precision, two values at a time, on several streams.
#define _USE_MATH_DEFINES
#include <cmath>
#include <cuda_fp16.h>
#include "check.h"

__device__ __forceinline__ float gelu(float x) {
  return 0.5f * x * (1.0f + tanhf(sqrtf(2.0f / M_PI) * (x + 0.044715f * x * x * x)));
}

extern "C" __global__ void gelu_half(half* values, int pairs) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= pairs) return;
  half2* pair = reinterpret_cast<half2*>(values) + i;
  const float2 x = __half22float2(*pair);
  *pair = __floats2half2_rn(gelu(x.x), gelu(x.y));
}

int main() {
  const int streams = 4, each = 1024;
  half* values = managed<half>(streams * each);
  for (int i = 0; i < streams * each; i++) values[i] = __float2half(std::sin(i));
  for (int s = 0; s < streams; s++) {
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    gelu_half<<<each / 256, 128, 0, stream>>>(values + s * each, each / 2);
    CHECK(cudaStreamDestroy(stream));
  }
  CHECK(cudaDeviceSynchronize());
  printf("%f\n", __half2float(values[1]));
}

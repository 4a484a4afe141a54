// The pull of every body on every other. A body is its position and its mass.
#include <chrono>
#include <random>
#include "check.h"

constexpr float SOFTENING = 0.01f;

__device__ float3 pull(float4 self, float4 other, float3 sum) {
  const float3 r = {other.x - self.x, other.y - self.y, other.z - self.z};
  const float inverse = rsqrtf(r.x * r.x + r.y * r.y + r.z * r.z + SOFTENING);
  const float scale = other.w * inverse * inverse * inverse;
  return make_float3(sum.x + r.x * scale, sum.y + r.y * scale, sum.z + r.z * scale);
}

__global__ void accelerate(const float4* bodies, float3* accelerations, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float3 sum = {0, 0, 0};
  for (int j = 0; j < n; j++) sum = pull(bodies[i], bodies[j], sum);
  accelerations[i] = sum;
}

int main() {
  const int n = 4096;
  std::mt19937 generator(1);
  std::uniform_real_distribution<float> place(-1, 1);
  float4* bodies = managed<float4>(n);
  for (int i = 0; i < n; i++) bodies[i] = {place(generator), place(generator), place(generator), 1};
  const auto start = std::chrono::steady_clock::now();
  accelerate<<<n / 256, 256>>>(bodies, managed<float3>(n), n);
  CHECK(cudaDeviceSynchronize());
  printf("%g s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

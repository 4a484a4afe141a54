// Prices European calls. The same function serves the device and the host, which checks it.
#include <cmath>
#include <cstdio>
#include "check.h"

template <typename Real> __host__ __device__ Real normal(Real x) { return std::erfc(-x * Real(M_SQRT1_2)) / 2; }

template <typename Real> __host__ __device__ Real call(Real spot, Real strike, Real years, Real rate, Real volatility) {
  const Real spread = volatility * std::sqrt(years);
  const Real d = (std::log(spot / strike) + (rate + std::pow(volatility, 2) / 2) * years) / spread;
  return spot * normal(d) - strike * std::exp(-rate * years) * normal(d - spread);
}

__global__ void price(double* prices, const double* spots, double strike, double years, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) prices[i] = call(spots[i], strike, years, 0.02, 0.3);
}

int main() {
  const int n = 100;
  double *spots = managed<double>(n), *prices = managed<double>(n), error = 0;
  for (int i = 0; i < n; i++) spots[i] = 50 + i;
  int grid, block;
  CHECK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, price));
  price<<<(n + block - 1) / block, block>>>(prices, spots, 100, 2, n);
  CHECK(cudaDeviceSynchronize());
  for (int i = 0; i < n; i++) error += std::abs(prices[i] - call(spots[i], 100.0, 2.0, 0.02, 0.3));
  std::printf("total error %e\n", error);
}

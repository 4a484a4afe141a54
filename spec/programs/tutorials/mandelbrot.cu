// Draws the Mandelbrot set, with a class of its own for complex numbers.
#include "check.h"

struct Complex {
  double re, im;
  __host__ __device__ Complex(double re, double im) : re(re), im(im) {}
  __device__ double norm() const { return re * re + im * im; }
  __device__ Complex operator*(const Complex& z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  __device__ Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
};

__global__ void mandelbrot(int* steps, double spacing, int limit) {
  const Complex c(-2 + blockIdx.x * spacing, -1 + blockIdx.y * spacing);
  Complex z(0, 0);
  int step = 0;
  for (; step < limit && z.norm() <= 4; step++) z = z * z + c;
  steps[blockIdx.y * gridDim.x + blockIdx.x] = step;
}

int main() {
  const dim3 grid(48, 32);
  int* steps = managed<int>(grid.x * grid.y);
  mandelbrot<<<grid, 1>>>(steps, 1.0 / 16, 100);
  CHECK(cudaDeviceSynchronize());
  for (unsigned y = 0; y < grid.y; y++, putchar('\n'))
    for (unsigned x = 0; x < grid.x; x++) putchar(steps[y * grid.x + x] == 100 ? '#' : ' ');
}

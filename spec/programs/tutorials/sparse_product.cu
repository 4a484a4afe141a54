// Multiplies a sparse matrix, in compressed rows, by a vector. A class owns each piece of device memory.
#include <memory>
#include <stdexcept>
#include <vector>

namespace sparse {
__global__ void multiply(int rows, const int* starts, const int* columns, const float* values, const float* x,
                         float* y) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum = fmaf(values[k], __ldg(&x[columns[k]]), sum);
  y[row] = sum;
}

template <class T> class DeviceVector {
 public:
  DeviceVector(const std::vector<T>& host) : memory_(nullptr, cudaFree) {
    void* memory;
    if (cudaMalloc(&memory, host.size() * sizeof(T)) != cudaSuccess) throw std::runtime_error("out of device memory");
    memory_.reset(memory);
    cudaMemcpy(memory, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
  }
  operator T*() const { return static_cast<T*>(memory_.get()); }

 private:
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_;
};
}  // namespace sparse

int main() try {
  sparse::DeviceVector<int> starts({0, 2, 3}), columns({0, 1, 1});
  sparse::DeviceVector<float> values({1, 2, 3}), x({1, 1}), y({0, 0});
  sparse::multiply<<<1, 32>>>(2, starts, columns, values, x, y);
  return cudaDeviceSynchronize();
} catch (const std::exception&) {
  return 1;
}

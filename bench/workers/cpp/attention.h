// The attention scores of every head, as one batched, strided call to cuBLAS.

#pragma once

#include <cublas_v2.h>

#include "workbench.h"

inline void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  std::fprintf(stderr, "%s gave %s\n", call, cublasGetStatusName(status));
  std::exit(1);
}

class Attention : public Workbench {
 public:
  using Workbench::Workbench;

 private:
  static constexpr int kHeadSize = 64;
  static constexpr size_t kWorkspaceBytes = 32 << 20;
  static constexpr unsigned kTwoHalfOnes = 0x3C003C00;

  std::optional<Nanoseconds> perform(const Request& request) override {
    if (request.job != "gemm") return std::nullopt;

    int heads = request.buffers, tokens = request.elements;
    size_t length = size_t(heads) * tokens * tokens;
    if (!blas_) open_blas();
    if (length != length_) allocate(size_t(tokens) * heads * kHeadSize, length);
    fill(scores_, length, 0);
    wait();
    Nanoseconds nanoseconds = timed([&] {
      for (int i = 0; i < request.calls; i++) multiply(heads, tokens);
      wait();
    });
    float first = 0, last = 0;
    CHECK(cuMemcpyDtoH(&first, scores_, sizeof first));
    CHECK(cuMemcpyDtoH(&last, scores_ + (length - 1) * sizeof last, sizeof last));
    fill(counter_, 1, first == last ? static_cast<unsigned>(last / kHeadSize) : 0);
    return nanoseconds;
  }

  void allocate(size_t inputs, size_t scores) {
    for (CUdeviceptr old : {queries_, keys_, scores_}) {
      if (old) CHECK(cuMemFree(old));
    }
    length_ = scores;
    queries_ = integers(inputs / 2, kTwoHalfOnes);
    keys_ = integers(inputs / 2, kTwoHalfOnes);
    scores_ = integers(scores, 0);
  }

  void open_blas() {
    CHECK(cublasCreate(&blas_));
    CHECK(cublasSetMathMode(blas_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    CHECK(cublasSetStream(blas_, stream_));
    CHECK(cublasSetWorkspace(blas_, pointer(integers(kWorkspaceBytes / sizeof(int), 0)), kWorkspaceBytes));
  }

  // cuBLAS is column-major, so the keys come first.
  void multiply(int heads, int tokens) {
    float one = 1;
    int hidden = heads * kHeadSize;
    CHECK(cublasGemmStridedBatchedEx(blas_, CUBLAS_OP_T, CUBLAS_OP_N, tokens, tokens, kHeadSize, &one,
                                     pointer(keys_), CUDA_R_16F, hidden, kHeadSize,
                                     pointer(queries_), CUDA_R_16F, hidden, kHeadSize, &one,
                                     pointer(scores_), CUDA_R_32F, tokens, static_cast<long long>(tokens) * tokens,
                                     heads, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

  static void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

  cublasHandle_t blas_ = nullptr;
  CUdeviceptr queries_ = 0, keys_ = 0, scores_ = 0;
  size_t length_ = 0;
};

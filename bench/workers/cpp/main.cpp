// The baseline: the jobs done with the CUDA driver API, and cuBLAS for the gemm. Its argument is kernels.cu as PTX.
// harness/worker.rb describes the protocol, and harness/rows.rb the jobs.

#include <iostream>

#include "attention.h"
#include "chains.h"
#include "jobs.h"
#include "round_trip.h"

static CUmodule load(const char* ptx_path) {
  CUdevice device;
  CUcontext context;
  CUmodule module;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoad(&module, ptx_path));
  return module;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s kernels.ptx\n", argv[0]);
    return 2;
  }
  CUmodule module = load(argv[1]);
  Jobs jobs(module);
  Chains chains(module);
  Attention attention(module);
  RoundTrip round_trip(module);
  int version = 0;
  CHECK(cuDriverGetVersion(&version));
  std::cout << "ready driver API, CUDA " << version / 1000 << "." << version % 1000 / 10 << std::endl;

  Request r;
  while (std::cin >> r.job >> r.nodes >> r.calls >> r.amount >> r.buffers >> r.elements) {
    std::optional<Sample> sample = jobs.sample(r);
    if (!sample) sample = chains.sample(r);
    if (!sample) sample = round_trip.sample(r);
    if (!sample) sample = attention.sample(r);
    if (sample) {
      std::cout << "sample " << sample->nanoseconds << " " << sample->count << std::endl;
    } else {
      std::cout << "unsupported" << std::endl;
    }
  }
}

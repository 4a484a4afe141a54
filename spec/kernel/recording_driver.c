// Just enough of a driver to instantiate a graph of kernels. It prints the flags and the priorities that it is given.

#include <stdio.h>
#include <stdlib.h>

#define SUCCEEDS(name) int name() { return 0; }
#define MAKES(name) int name(void** handle) { *handle = malloc(1); return 0; }

enum { MAJOR = 75, MINOR = 76, MAX_THREADS = 0, PRIORITY = 8 };

SUCCEEDS(cuInit)
SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuDeviceGetName)
SUCCEEDS(cuDeviceTotalMem_v2)
SUCCEEDS(cuCtxGetCurrent)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuModuleGetGlobal_v2)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)

MAKES(cuDevicePrimaryCtxRetain)
MAKES(cuModuleLoadDataEx)
MAKES(cuModuleGetFunction)
MAKES(cuStreamCreateWithPriority)
MAKES(cuGraphCreate)
MAKES(cuGraphAddKernelNode_v2)

int cuDriverGetVersion(int* version) { *version = 13000; return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGetAttribute(int* value, int which) { *value = which == MAJOR ? 9 : which == MINOR ? 0 : 65536; return 0; }
int cuFuncGetAttribute(int* value, int which) { *value = which == MAX_THREADS ? 1024 : 0; return 0; }

int cuGraphKernelNodeSetAttribute(void* node, int which, const int* value) {
  if (which == PRIORITY) dprintf(1, "priority %d\n", *value);
  return 0;
}

int cuGraphInstantiateWithFlags(void** instance, void* graph, unsigned long long flags) {
  *instance = malloc(1);
  dprintf(1, "flags %llu\n", flags);
  return 0;
}

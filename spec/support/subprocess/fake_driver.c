// A libcuda that starts, shows one card and does no work. It goes wrong as the environment variable TROUBLE says.
// The spec adds a function that just succeeds for each other one that the gem calls.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int has(const char* trouble) { return strcmp(getenv("TROUBLE"), trouble) == 0; }

static int has_faulted;

int cuDriverGetVersion(int* version) { return *version = 13000, 0; }

int cuDeviceGetCount(int* count) { return *count = has("no cards") ? 0 : 1, 0; }

int cuDeviceGetAttribute(int* value, int attribute, int device) { return *value = attribute == 75 ? 9 : 0, 0; }

int cuDevicePrimaryCtxRetain(void** context, int device) { return has("no memory for a context") ? 2 : 0; }

int cuMemGetInfo_v2(size_t* available, size_t* total) { return *available = *total = 1000, 0; }

int cuMemAlloc_v2(size_t* address, size_t bytes) { return *address = 1 << 20, bytes > 1000 ? 2 : has_faulted; }

int cuMemHostAlloc(void** address, size_t bytes, unsigned flags) { return 2; }

int cuGraphLaunch(void* instance, void* stream) {
  if (sscanf(getenv("TROUBLE"), "code %d", &has_faulted) != 1) has_faulted = has("a fault") ? 700 : 0;
  return 0;
}

int cuEventQuery(void* event) { return has("a busy device") ? 600 : has_faulted; }

int cuStreamQuery(void* stream) { return cuEventQuery(stream); }

int cuGraphInstantiateWithFlags(void** instance, void* graph, unsigned long long flags) {
  while (has("a busy device")) pause();
  return has("no memory for a graph") ? 2 : 0;
}

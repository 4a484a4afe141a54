// Preloaded, it hides NVRTC wherever that is installed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

void* dlopen(const char* file, int flags) {
  void* (*next)(const char*, int) = dlsym(RTLD_NEXT, "dlopen");
  return next(file && strstr(file, "libnvrtc") ? "/hidden/libnvrtc.so" : file, flags);
}

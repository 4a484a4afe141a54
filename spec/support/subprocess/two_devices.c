// A driver that shows the real one's first card as two devices, each with a context of its own unless SHARES_CONTEXT is 1.
// It links the real driver, so every function that it does not define is found there.

#include <dlfcn.h>

#define REAL(name) ((int (*)())dlsym(dlopen("libreal.so.1", RTLD_NOW), #name))

enum { SECOND = 1 };

int cuDeviceGetCount(int* count) { *count = 2; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char* name, int length, int device) { return REAL(cuDeviceGetName)(name, length, 0); }
int cuDeviceTotalMem_v2(void* bytes, int device) { return REAL(cuDeviceTotalMem_v2)(bytes, 0); }
int cuDeviceGetAttribute(int* value, int which, int device) { return REAL(cuDeviceGetAttribute)(value, which, 0); }

int cuDevicePrimaryCtxRetain(void** context, int device) {
  if (device != SECOND || SHARES_CONTEXT) return REAL(cuDevicePrimaryCtxRetain)(context, 0);
  void* popped;
  int status = REAL(cuCtxCreate_v2)(context, 0, 0);
  return status ? status : REAL(cuCtxPopCurrent_v2)(&popped);
}

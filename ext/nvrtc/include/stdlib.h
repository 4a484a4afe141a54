// The functions that a device has are built in.
#pragma once
#include <cuda_graph/stddef.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647

namespace std {
using ::abs; using ::labs; using ::llabs; using ::malloc; using ::free;
}

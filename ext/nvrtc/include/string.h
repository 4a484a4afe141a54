// The functions that a device has are built in.
#pragma once
#include <cuda_graph/stddef.h>

namespace std {
using ::memcpy; using ::memset;
}

// Work on two streams. Each kernel adds `in` to `out`, and the bugs are in how it is queued.
#include "common.cuh"

#define ADDS(name) PAIR(name) { out[thread_index()] += in[thread_index()]; }

ADDS(consume_without_an_event)
ADDS(record_before_the_producer)
ADDS(wait_on_the_wrong_stream)
ADDS(refill_a_buffer_in_use)
ADDS(clear_on_the_default_stream)
ADDS(share_a_buffer_between_executables)
ADDS(read_another_buffer)
ADDS(bypass_the_null_stream)
ADDS(overlap_chunks)

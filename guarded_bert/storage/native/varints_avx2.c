/* The same vector code at twice the width, for lists of 32 bytes or more. */
#include "varints.h"

#ifdef VARINTS_AVX2

#define LANES 32
#define TARGET __attribute__((target("avx2")))
#include "varints_vector.h"

TARGET int64_t varints_count_within_avx2(const uint8_t *begin, const uint8_t *end, int64_t low,
                                         int64_t high) {
  return count_within(begin, end, low, high);
}

#endif

/* A feature's extremes settle within a few records. After that, all there is to learn from a list
   is its length and that it sets no new extreme, which byte-wise vector compares can tell. */
#include "varints.h"

#ifdef __GNUC__

#define LANES 16
#define TARGET
#include "varints_vector.h"

#define LARGEST_OF_THREE_BYTES ((1 << 21) - 1)

int64_t varints_count_within(const uint8_t *begin, const uint8_t *end, int64_t low, int64_t high) {
  if (low < 0) low = 0; /* Negative values take ten bytes, and are never vouched for. */
  if (high > LARGEST_OF_THREE_BYTES) high = LARGEST_OF_THREE_BYTES;
  if (low > high || end[-1] >= 0x80) return -1;
#ifdef VARINTS_AVX2
  if (end - begin >= 32 && __builtin_cpu_supports("avx2")) {
    return varints_count_within_avx2(begin, end, low, high);
  }
#endif
  return count_within(begin, end, low, high);
}

#else

int64_t varints_count_within(const uint8_t *begin, const uint8_t *end, int64_t low, int64_t high) {
  return -1;
}

#endif

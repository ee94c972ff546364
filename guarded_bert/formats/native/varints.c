/* A feature's extremes settle within a few records. After that, all there is to learn from a list
   is its length and that it sets no new extreme, which byte-wise vector compares can tell. */
#include "varints.h"

#include <string.h>

#ifdef __GNUC__

#define LANES 16
#define LARGEST_OF_THREE_BYTES ((1 << 21) - 1)

/* Signed, so that a byte which continues a varint is negative. Comparisons give 0 or -1. */
typedef int8_t Bytes __attribute__((vector_size(LANES)));

static inline Bytes load(const void *at) {
  Bytes bytes;
  memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

static inline Bytes splat(int64_t digit) { return (Bytes){0} + (int8_t)(digit & 0x7f); }

static inline Bytes choose(Bytes mask, Bytes yes, Bytes no) { return (mask & yes) | (~mask & no); }

static inline Bytes last_lanes(size_t count) {
  const Bytes from_end = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
  return from_end < splat((int64_t)count);
}

static inline int any(Bytes mask) {
  uint64_t halves[2];
  memcpy(halves, &mask, sizeof halves);
  return (halves[0] | halves[1]) != 0;
}

/* The lanes must sum to less than 256 in each half. */
static inline int64_t sum(Bytes counts) {
  const uint64_t ones = 0x0101010101010101u;
  uint64_t halves[2];
  memcpy(halves, &counts, sizeof halves);
  return (int64_t)((halves[0] * ones >> 56) + (halves[1] * ones >> 56));
}

static int64_t count_single_bytes(const uint8_t *at, const uint8_t *end, int64_t low, int64_t high) {
  const int64_t count = end - at;
  const Bytes least = splat(low), most = splat(high);
  Bytes outside = {0};
  for (; end - at > LANES; at += LANES) outside |= (load(at) < least) | (load(at) > most);
  const Bytes last = load(end - LANES);
  outside |= ((last < least) | (last > most)) & last_lanes((size_t)(end - at));
  return any(outside) ? -1 : count;
}

typedef struct {
  Bytes high, middle, low;
} Digits; /* in base 128 */

static inline Digits digits_of(int64_t value) {
  return (Digits){splat(value >> 14), splat(value >> 7), splat(value)};
}

static inline Bytes greater(Digits a, Digits b) {
  return (a.high > b.high) |
         ((a.high == b.high) & ((a.middle > b.middle) | ((a.middle == b.middle) & (a.low > b.low))));
}

/* Takes each lane for the last byte of a varint. Marks those out of range or over three bytes. */
static inline Bytes outside_lanes(const uint8_t *at, Digits least, Digits most, int check_least) {
  const Bytes last = load(at), back1 = load(at - 1), back2 = load(at - 2);
  const Bytes two = back1 < 0, three = two & (back2 < 0), longer = three & (load(at - 3) < 0);
  const Digits value = {three & last, choose(three, back1 & 0x7f, two & last),
                        choose(three, back2, choose(two, back1, last)) & 0x7f};
  const Bytes outside = longer | greater(value, most);
  return check_least ? outside | greater(least, value) : outside;
}

static inline int64_t count_short_varints(const uint8_t *at, const uint8_t *end, int64_t low,
                                          int64_t high, int check_least) {
  const Digits least = digits_of(low), most = digits_of(high);
  Bytes outside = {0};
  int64_t count = 0;
  while (end - at > LANES) {
    Bytes counts = {0};
    for (int round = 0; round < 31 && end - at > LANES; round++, at += LANES) {
      const Bytes ends = load(at) >= 0;
      outside |= ends & outside_lanes(at, least, most, check_least);
      counts -= ends;
    }
    count += sum(counts);
  }
  const Bytes ends = (load(end - LANES) >= 0) & last_lanes((size_t)(end - at));
  outside |= ends & outside_lanes(end - LANES, least, most, check_least);
  return any(outside) ? -1 : count + sum(-ends);
}

int64_t varints_count_within(const uint8_t *begin, const uint8_t *end, int64_t low, int64_t high) {
  if (low < 0) low = 0; /* Negative values take ten bytes, and are never vouched for. */
  if (high > LARGEST_OF_THREE_BYTES) high = LARGEST_OF_THREE_BYTES;
  if (low > high || end[-1] >= 0x80) return -1;
  if (high < 0x80) return count_single_bytes(begin, end, low, high);
  /* Two calls, so that the compiler drops the lower bound from the loop for padded ids. */
  return low ? count_short_varints(begin, end, low, high, 1)
             : count_short_varints(begin, end, low, high, 0);
}

#else

int64_t varints_count_within(const uint8_t *begin, const uint8_t *end, int64_t low, int64_t high) {
  return -1;
}

#endif

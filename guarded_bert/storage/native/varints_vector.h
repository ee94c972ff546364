/* The vector code behind varints_count_within. The file that includes this chooses its width, with
   LANES, and its instruction set, with TARGET. It reads LANES + 3 bytes before `end` at least. */
#include <string.h>

#define KERNEL TARGET ALWAYS_INLINE

/* Signed, so that a byte which continues a varint is negative. Comparisons give 0 or -1. */
typedef int8_t Bytes __attribute__((vector_size(LANES)));

KERNEL Bytes load(const void *at) {
  Bytes bytes;
  memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

KERNEL Bytes splat(int64_t digit) { return (Bytes){0} + (int8_t)(digit & 0x7f); }

KERNEL Bytes choose(Bytes mask, Bytes yes, Bytes no) { return (mask & yes) | (~mask & no); }

KERNEL Bytes last_lanes(size_t count) {
  static const int8_t from_end[32] = {31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21,
                                      20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10,
                                      9,  8,  7,  6,  5,  4,  3,  2,  1,  0};
  return load(from_end + 32 - LANES) < splat((int64_t)count);
}

KERNEL int any(Bytes mask) {
  uint64_t words[LANES / 8], all = 0;
  memcpy(words, &mask, sizeof words);
  for (int index = 0; index < LANES / 8; index++) all |= words[index];
  return all != 0;
}

/* The lanes must sum to less than 256 in each eight. */
KERNEL int64_t sum(Bytes counts) {
  uint64_t words[LANES / 8], total = 0;
  memcpy(words, &counts, sizeof words);
  for (int index = 0; index < LANES / 8; index++) total += words[index] * 0x0101010101010101u >> 56;
  return (int64_t)total;
}

KERNEL int64_t count_single_bytes(const uint8_t *at, const uint8_t *end, int64_t low,
                                  int64_t high) {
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

KERNEL Digits digits_of(int64_t value) {
  return (Digits){splat(value >> 14), splat(value >> 7), splat(value)};
}

KERNEL Bytes greater(Digits a, Digits b) {
  return (a.high > b.high) | ((a.high == b.high) &
                              ((a.middle > b.middle) | ((a.middle == b.middle) & (a.low > b.low))));
}

/* Takes each lane for the last byte of a varint. Marks those out of range or over three bytes. */
KERNEL Bytes outside_lanes(const uint8_t *at, Digits least, Digits most, int check_least) {
  const Bytes last = load(at), back1 = load(at - 1), back2 = load(at - 2);
  const Bytes two = back1 < 0, three = two & (back2 < 0), longer = three & (load(at - 3) < 0);
  const Digits value = {three & last, choose(three, back1 & 0x7f, two & last),
                        choose(three, back2, choose(two, back1, last)) & 0x7f};
  const Bytes outside = longer | greater(value, most);
  return check_least ? outside | greater(least, value) : outside;
}

KERNEL int64_t count_short_varints(const uint8_t *at, const uint8_t *end, int64_t low, int64_t high,
                                   int check_least) {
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

/* Requires 0 <= low <= high < 2^21, and that the last byte ends a varint. */
KERNEL int64_t count_within(const uint8_t *begin, const uint8_t *end, int64_t low, int64_t high) {
  if (high < 0x80) return count_single_bytes(begin, end, low, high);
  /* Two calls, so that the compiler drops the lower bound from the loop for padded ids. */
  return low ? count_short_varints(begin, end, low, high, 1)
             : count_short_varints(begin, end, low, high, 0);
}

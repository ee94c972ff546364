/* Protobuf varints, one at a time and in bulk. */
#ifndef GUARDED_BERT_VARINTS_H
#define GUARDED_BERT_VARINTS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#else
#define ALWAYS_INLINE static inline
#endif

/* varints_count_within may read this many bytes before `begin`. */
#define VARINTS_LOOKBEHIND 19

/* Returns the byte after the varint, or NULL if it is cut short or longer than ten bytes. */
static inline const uint8_t *varint_read(const uint8_t *at, const uint8_t *end, uint64_t *value) {
  *value = 0;
  for (int shift = 0; at < end && shift < 70; shift += 7) {
    *value |= (uint64_t)(*at & 0x7f) << shift;
    if (*at++ < 0x80) return at;
  }
  return NULL;
}

/* Counts packed varints without decoding them, provided that all lie in [low, high]. Returns -1
   if it cannot vouch for that, and the caller decodes them. begin[-1] must be below 0x80. */
int64_t varints_count_within(const uint8_t *begin, const uint8_t *end, int64_t low, int64_t high);

#if defined(__GNUC__) && defined(__x86_64__)
#define VARINTS_AVX2
__attribute__((target("avx2"))) int64_t varints_count_within_avx2(const uint8_t *begin,
                                                                  const uint8_t *end, int64_t low,
                                                                  int64_t high);
#endif

#endif

/* CRC-32C, in hardware where the processor has it. */
#ifndef GUARDED_BERT_CRC32C_H
#define GUARDED_BERT_CRC32C_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The C scanner is for little-endian machines; the Python scanner serves the others."
#endif

/* Chooses the implementation, and returns its name. Call it before crc32c_extend. */
const char *crc32c_select(int allow_hardware);

extern uint32_t (*crc32c_extend)(uint32_t crc, const uint8_t *data, size_t size);

static inline uint32_t load32(const uint8_t *bytes) {
  uint32_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

static inline uint64_t load64(const uint8_t *bytes) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

#endif

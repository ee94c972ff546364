/* A libFuzzer target for the C scanner. fuzz/run.sh builds it with ASan and UBSan. */
#include <assert.h>
#include <stdlib.h>

#include "crc32c.h"
#include "scanner.h"
#include "varints.h"

static Scanner scanner;

static void put_checksum(uint8_t *to, const uint8_t *data, size_t size) {
  const uint32_t crc = crc32c_extend(0, data, size), masked = (crc >> 15 | crc << 17) + 0xa282ead8u;
  memcpy(to, &masked, sizeof masked);
}

/* A fuzzer cannot guess checksums, so it supplies payloads. Each frame gets an allocation of its
   exact size, so that a read beyond either end is caught. */
static void feed_framed(const uint8_t *payload, uint64_t size) {
  uint8_t *frame = malloc(size + 16);
  memcpy(frame, &size, 8);
  put_checksum(frame + 8, frame, 8);
  memcpy(frame + 12, payload, size);
  put_checksum(frame + 12 + size, payload, size);
  const size_t used = scanner_feed(&scanner, frame, size + 16, 0, INT64_MAX);
  assert(used == 0 || used == size + 16);
  free(frame);
}

/* Whatever the vector code vouches for must be true. */
static void compare_varints(const uint8_t *data, size_t size) {
  if (size <= VARINTS_LOOKBEHIND || data[VARINTS_LOOKBEHIND - 1] >= 0x80) return;
  const uint8_t *at = data + VARINTS_LOOKBEHIND, *end = data + size;
  const int64_t low = load32(data) >> (data[8] & 31), high = load32(data + 4) >> (data[9] & 31);
  int64_t count = varints_count_within(at, end, low, high);
  if (count < 0) return;
  for (uint64_t value; at < end; count--) {
    at = varint_read(at, end, &value);
    assert(at && (int64_t)value >= low && (int64_t)value <= high);
  }
  assert(count == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static uint32_t (*portable)(uint32_t, const uint8_t *, size_t);
  if (!portable) crc32c_select(0), portable = crc32c_extend, crc32c_select(1);
  assert(portable(1, data, size) == crc32c_extend(1, data, size));
  compare_varints(data, size);
  scanner_reset(&scanner);
  assert(scanner_feed(&scanner, data, size, 0, INT64_MAX) <= size);
  /* Payloads are separated by two 0xfe bytes. */
  for (size_t start = 0, at = 0; at <= size; at++) {
    if (at == size || (at + 1 < size && data[at] == 0xfe && data[at + 1] == 0xfe)) {
      feed_framed(data + start, at - start);
      start = ++at + 1;
    }
  }
  return 0;
}

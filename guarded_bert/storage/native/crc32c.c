#include "crc32c.h"

#define POLYNOMIAL 0x82f63b78u

#if defined(__GNUC__) && defined(__x86_64__)
#include <nmmintrin.h>
#define HARDWARE "sse4.2"
#define HARDWARE_TARGET __attribute__((target("sse4.2")))
#define HARDWARE_PRESENT() __builtin_cpu_supports("sse4.2")
#define STEP_WORD(crc, word) ((uint32_t)_mm_crc32_u64(crc, word))
#define STEP_BYTE(crc, byte) _mm_crc32_u8(crc, byte)
#elif defined(__GNUC__) && defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
#define HARDWARE "armv8"
#ifdef __clang__
#define HARDWARE_TARGET __attribute__((target("crc")))
#define STEP_WORD(crc, word) __builtin_arm_crc32cd(crc, word)
#define STEP_BYTE(crc, byte) __builtin_arm_crc32cb(crc, byte)
#else
#define HARDWARE_TARGET __attribute__((target("+crc")))
#define STEP_WORD(crc, word) __builtin_aarch64_crc32cx(crc, word)
#define STEP_BYTE(crc, byte) __builtin_aarch64_crc32cb(crc, byte)
#endif
#ifdef __APPLE__
#define HARDWARE_PRESENT() 1
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#define HARDWARE_PRESENT() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif
#endif

uint32_t (*crc32c_extend)(uint32_t crc, const uint8_t *data, size_t size);

/* after_zeros[k][b] is the state that byte b leaves once k zero bytes have followed it. */
static uint32_t after_zeros[8][256];

static uint32_t extend_portable(uint32_t crc, const uint8_t *data, size_t size) {
  crc = ~crc;
  for (; size >= 8; size -= 8, data += 8) {
    uint64_t word = load64(data) ^ crc;
    crc = 0;
    for (int k = 0; k < 8; k++) crc ^= after_zeros[7 - k][(word >> 8 * k) & 0xff];
  }
  for (; size; size--) crc = after_zeros[0][(crc ^ *data++) & 0xff] ^ (crc >> 8);
  return ~crc;
}

#ifdef HARDWARE
/* The instruction takes three cycles but can start every cycle, so three lanes run side by side. */
#define LANE 64

/* past_lane[k][b] is what byte k of a state, holding b, becomes after LANE zero bytes. */
static uint32_t past_lane[4][256];

static inline uint32_t skip_lane(uint32_t crc) {
  return past_lane[0][crc & 0xff] ^ past_lane[1][(crc >> 8) & 0xff] ^
         past_lane[2][(crc >> 16) & 0xff] ^ past_lane[3][crc >> 24];
}

HARDWARE_TARGET static uint32_t extend_hardware(uint32_t crc, const uint8_t *data, size_t size) {
  crc = ~crc;
  for (; size >= 3 * LANE; size -= 3 * LANE, data += 3 * LANE) {
    uint32_t second = 0, third = 0;
    for (int at = 0; at < LANE; at += 8) {
      crc = STEP_WORD(crc, load64(data + at));
      second = STEP_WORD(second, load64(data + LANE + at));
      third = STEP_WORD(third, load64(data + 2 * LANE + at));
    }
    crc = skip_lane(skip_lane(crc) ^ second) ^ third;
  }
  for (; size >= 8; size -= 8, data += 8) crc = STEP_WORD(crc, load64(data));
  for (; size; size--) crc = STEP_BYTE(crc, *data++);
  return ~crc;
}
#endif

static uint32_t feed_zeros(uint32_t state, int bytes) {
  for (int bit = 0; bit < 8 * bytes; bit++) state = (state >> 1) ^ (state & 1 ? POLYNOMIAL : 0);
  return state;
}

/* Feeding zeros is linear, so only the rows of single bits need computing. */
static void tabulate(uint32_t table[256], int shift, int zero_bytes) {
  table[0] = 0;
  for (uint32_t byte = 1; byte < 256; byte++) {
    uint32_t rest = byte & (byte - 1);
    table[byte] = rest ? table[rest] ^ table[byte ^ rest] : feed_zeros(byte << shift, zero_bytes);
  }
}

const char *crc32c_select(int allow_hardware) {
#ifdef HARDWARE
  if (allow_hardware && HARDWARE_PRESENT()) {
    for (int k = 0; k < 4; k++) tabulate(past_lane[k], 8 * k, LANE);
    crc32c_extend = extend_hardware;
    return HARDWARE;
  }
#endif
  (void)allow_hardware;
  for (int k = 0; k < 8; k++) tabulate(after_zeros[k], 0, k + 1);
  crc32c_extend = extend_portable;
  return "portable";
}

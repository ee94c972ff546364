/* Sums up TFRecord frames of plainly encoded Examples. It stops in front of anything else, damaged
   or merely unusual, and leaves the verdict on it to the Python scanner. Free of Python. */
#ifndef GUARDED_BERT_SCANNER_H
#define GUARDED_BERT_SCANNER_H

#include <stddef.h>
#include <stdint.h>

#define SCANNER_FEATURES 128
#define SCANNER_NAME_BYTES 128
#define SCANNER_NAME_SLOTS 512

/* These three equal their namesakes in summary.py. */
#define MAX_SHAPES 32
#define OTHER_LENGTH (-1)
#define CHECKSUM_BASE 0x9e3779b97f4a7c15u

/* The field numbers of tf.train.Feature. */
enum { KIND_ABSENT, KIND_BYTES, KIND_FLOAT, KIND_INT64, KINDS };

typedef struct {
  int64_t record, offset;
} Place;

typedef struct {
  int kind;
  int64_t length, count;
  Place first;
} Shape;

/* Empty while low > high. */
typedef struct {
  int64_t int_low, int_high;
  float float_low, float_high;
  int has_nan;
} Range;

typedef struct {
  size_t name_size;
  Range range;
  Place int_low_at, int_high_at, float_low_at, float_high_at, nan_at;
  int shape_count;
  Shape shapes[MAX_SHAPES + KINDS];
  uint8_t name[SCANNER_NAME_BYTES];
} Feature;

typedef struct {
  int64_t records, first_offset;
  uint64_t checksum;
  int feature_count;
  uint8_t by_name_hash[SCANNER_NAME_SLOTS]; /* a guess at the index in `features` */
  Feature features[SCANNER_FEATURES];
} Scanner;

void scanner_reset(Scanner *scanner);

/* Takes in whole records that start before `stop`, and returns how many bytes they fill. `offset`
   and `stop` are positions in the file, and `data` lies at `offset`. */
size_t scanner_feed(Scanner *scanner, const uint8_t *data, size_t size, int64_t offset,
                    int64_t stop);

#endif

#include "scanner.h"

#include <math.h>

#include "crc32c.h"
#include "varints.h"

#define HEADER 12
#define FOOTER 4
#define VARINT_TAG(field) ((field) << 3)
#define DELIMITED_TAG(field) ((field) << 3 | 2)
#define FIXED32_TAG(field) ((field) << 3 | 5)

/* A frame header and six tags with their lengths lie before any packed list. */
typedef char lookbehind_is_in_bounds[HEADER + 12 >= VARINTS_LOOKBEHIND ? 1 : -1];

typedef struct {
  const uint8_t *at, *end;
} Span;

/* One feature of one record. Nothing is counted until the whole record has proved plain. */
typedef struct {
  Feature *feature; /* NULL if the record lacks it */
  Span value;
  int kind, decoded;
  int64_t length;
  Range range;
} Sighting;

static const Range EMPTY_RANGE = {INT64_MAX, INT64_MIN, INFINITY, -INFINITY, 0};

static inline uint32_t masked_crc(const uint8_t *data, size_t size) {
  const uint32_t crc = crc32c_extend(0, data, size);
  return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

/* Moves a length-delimited field from the front of `from` into `body`. The frame's footer makes it
   safe to look one byte too far. */
ALWAYS_INLINE int take_field(Span *from, int tag, Span *body) {
  const uint8_t *at = from->at;
  if (from->end - at < 2 || at[0] != tag) return 0;
  uint64_t size = at[1];
  if (size < 0x80) {
    at += 2;
  } else if (at[2] < 0x80) {
    size = (size & 0x7f) | (unsigned)at[2] << 7;
    at += 3;
  } else {
    at = varint_read(at + 1, from->end, &size);
  }
  if (!at || at > from->end || size > (uint64_t)(from->end - at)) return 0;
  *body = (Span){at, at + size};
  from->at = body->end;
  return 1;
}

static inline int take_only_field(Span from, int tag, Span *body) {
  return take_field(&from, tag, body) && from.at == from.end;
}

static int read_ints(Span list, Sighting *seen) {
  Span values = list;
  const int packed = list.at[0] == DELIMITED_TAG(1);
  if (packed) {
    if (!take_only_field(list, DELIMITED_TAG(1), &values)) return 0;
    const Range *known = &seen->feature->range;
    seen->length = varints_count_within(values.at, values.end, known->int_low, known->int_high);
    if (seen->length >= 0) return 1;
  }
  Range range = EMPTY_RANGE;
  for (seen->length = 0; values.at < values.end; seen->length++) {
    uint64_t bits;
    if (!packed && *values.at++ != VARINT_TAG(1)) return 0;
    if (!(values.at = varint_read(values.at, values.end, &bits))) return 0;
    if ((int64_t)bits < range.int_low) range.int_low = (int64_t)bits;
    if ((int64_t)bits > range.int_high) range.int_high = (int64_t)bits;
  }
  seen->range = range;
  return seen->decoded = 1;
}

static inline int floats_within(const uint8_t *at, int64_t count, float low, float high) {
  int within = 1;
  for (int64_t index = 0; index < count; index++) {
    float value;
    memcpy(&value, at + 4 * index, sizeof value);
    within &= (value >= low) & (value <= high);
  }
  return within;
}

static int read_floats(Span list, Sighting *seen) {
  Span values = list;
  const int packed = list.at[0] == DELIMITED_TAG(1);
  if (packed && !take_only_field(list, DELIMITED_TAG(1), &values)) return 0;
  const int64_t size = values.end - values.at;
  seen->length = packed ? size / 4 : size / 5;
  if (seen->length * (packed ? 4 : 5) != size) return 0;
  const Range *known = &seen->feature->range;
  if (packed && floats_within(values.at, seen->length, known->float_low, known->float_high))
    return 1;
  Range range = EMPTY_RANGE;
  for (; values.at < values.end; values.at += 4) {
    float value;
    if (!packed && *values.at++ != FIXED32_TAG(1)) return 0;
    memcpy(&value, values.at, sizeof value);
    range.float_low = value < range.float_low ? value : range.float_low;
    range.float_high = value > range.float_high ? value : range.float_high;
    range.has_nan |= value != value;
  }
  seen->range = range;
  return seen->decoded = 1;
}

static int read_strings(Span list, Sighting *seen) {
  for (Span item; list.at < list.end; seen->length++) {
    if (!take_field(&list, DELIMITED_TAG(1), &item)) return 0;
  }
  return 1;
}

static int read_value(Sighting *seen) {
  const Span value = seen->value;
  Span list;
  if (value.at == value.end) return 0;
  seen->kind = value.at[0] >> 3;
  seen->length = seen->decoded = 0;
  if (seen->kind < KIND_BYTES || seen->kind > KIND_INT64) return 0;
  if (!take_only_field(value, DELIMITED_TAG(seen->kind), &list)) return 0;
  if (list.at == list.end) return 1;
  if (seen->kind == KIND_INT64) return read_ints(list, seen);
  return seen->kind == KIND_FLOAT ? read_floats(list, seen) : read_strings(list, seen);
}

static inline int has_name(const Feature *feature, const uint8_t *name, size_t size) {
  if (feature->name_size != size) return 0;
  if (size < 8 || size > 24) return !memcmp(feature->name, name, size);
  const size_t last = size - 8, middle = last / 2;
  return !((load64(feature->name) ^ load64(name)) |
           (load64(feature->name + middle) ^ load64(name + middle)) |
           (load64(feature->name + last) ^ load64(name + last)));
}

/* Returns the feature's index, or -1 if there is no room for it. */
static int find_or_add_feature(Scanner *scanner, Span name) {
  const size_t size = (size_t)(name.end - name.at);
  if (size == 0 || size > SCANNER_NAME_BYTES) return -1;
  const size_t hash = size * 61 + name.at[0] * 7u + name.at[size / 2] * 3u + name.end[-1];
  uint8_t *guess = &scanner->by_name_hash[hash % SCANNER_NAME_SLOTS];
  if (*guess < scanner->feature_count && has_name(&scanner->features[*guess], name.at, size)) {
    return *guess;
  }
  int index = 0;
  while (index < scanner->feature_count && !has_name(&scanner->features[index], name.at, size)) {
    index++;
  }
  if (index == SCANNER_FEATURES) return -1;
  *guess = (uint8_t)index;
  Feature *feature = &scanner->features[index];
  if (index == scanner->feature_count) {
    scanner->feature_count++;
    memcpy(feature->name, name.at, size);
    feature->name_size = size;
    feature->range = EMPTY_RANGE;
    feature->shape_count = scanner->records > 0;
    feature->shapes[0] = (Shape){KIND_ABSENT, 0, scanner->records, {0, scanner->first_offset}};
  }
  return index;
}

/* Fills in a sighting for each feature that the scanner knows. Returns 0 unless all is plain. */
static int read_example(Scanner *scanner, Span payload, Sighting *sightings) {
  Span entries, entry, name, value;
  int known = scanner->feature_count;
  for (int index = 0; index < known; index++) sightings[index].feature = NULL;
  if (!take_only_field(payload, DELIMITED_TAG(1), &entries)) return 0;
  while (entries.at < entries.end) {
    if (!take_field(&entries, DELIMITED_TAG(1), &entry) ||
        !take_field(&entry, DELIMITED_TAG(1), &name) ||
        !take_only_field(entry, DELIMITED_TAG(2), &value)) {
      return 0;
    }
    const int index = find_or_add_feature(scanner, name);
    if (index < 0 || (index < known && sightings[index].feature)) return 0;
    known = scanner->feature_count;
    sightings[index].feature = &scanner->features[index];
    sightings[index].value = value;
  }
  /* Writers shuffle the features. Going by our own order keeps the branches predictable. */
  for (int index = 0; index < known; index++) {
    if (sightings[index].feature && !read_value(&sightings[index])) return 0;
  }
  return 1;
}

static inline void count_shape(Feature *feature, int kind, int64_t length, Place place) {
  for (;; length = OTHER_LENGTH) {
    for (int index = 0; index < feature->shape_count; index++) {
      Shape *shape = &feature->shapes[index];
      if (shape->kind == kind && shape->length == length) {
        shape->count++;
        return;
      }
    }
    if (feature->shape_count < MAX_SHAPES || length == OTHER_LENGTH || kind == KIND_ABSENT) break;
  }
  feature->shapes[feature->shape_count++] = (Shape){kind, length, 1, place};
}

static void widen_range(Feature *feature, const Range *seen, Place place) {
  Range *range = &feature->range;
  if (seen->int_low <= seen->int_high) {
    const int first = range->int_low > range->int_high;
    if (first || seen->int_low < range->int_low) {
      range->int_low = seen->int_low, feature->int_low_at = place;
    }
    if (first || seen->int_high > range->int_high) {
      range->int_high = seen->int_high, feature->int_high_at = place;
    }
  }
  if (seen->float_low <= seen->float_high) {
    const int first = range->float_low > range->float_high;
    if (first || seen->float_low < range->float_low) {
      range->float_low = seen->float_low, feature->float_low_at = place;
    }
    if (first || seen->float_high > range->float_high) {
      range->float_high = seen->float_high, feature->float_high_at = place;
    }
  }
  if (seen->has_nan && !range->has_nan) range->has_nan = 1, feature->nan_at = place;
}

static int add_record(Scanner *scanner, Span payload, int64_t offset) {
  Sighting sightings[SCANNER_FEATURES];
  const Place place = {scanner->records, offset};
  const int known_features = scanner->feature_count;
  if (scanner->records == 0) scanner->first_offset = offset;
  if (!read_example(scanner, payload, sightings)) {
    scanner->feature_count = known_features;
    return 0;
  }
  for (int index = 0; index < scanner->feature_count; index++) {
    const Sighting *seen = &sightings[index];
    if (!seen->feature) {
      count_shape(&scanner->features[index], KIND_ABSENT, 0, place);
      continue;
    }
    count_shape(seen->feature, seen->kind, seen->length, place);
    if (seen->decoded) widen_range(seen->feature, &seen->range, place);
  }
  scanner->records++;
  return 1;
}

void scanner_reset(Scanner *scanner) { memset(scanner, 0, offsetof(Scanner, features)); }

size_t scanner_feed(Scanner *scanner, const uint8_t *data, size_t size, int64_t offset,
                    int64_t stop) {
  size_t used = 0;
  while (size - used >= HEADER + FOOTER && offset + (int64_t)used < stop) {
    const uint8_t *frame = data + used;
    const uint64_t length = load64(frame);
    if (length > size - used - HEADER - FOOTER || masked_crc(frame, 8) != load32(frame + 8)) break;
    const Span payload = {frame + HEADER, frame + HEADER + length};
    const uint32_t crc = load32(payload.end);
    if (masked_crc(payload.at, (size_t)length) != crc) break;
    if (!add_record(scanner, payload, offset + (int64_t)used)) break;
    scanner->checksum = scanner->checksum * CHECKSUM_BASE + (length << 32 | crc);
    used += HEADER + (size_t)length + FOOTER;
  }
  return used;
}

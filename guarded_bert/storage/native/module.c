/* The Python face of the C scanner, on the limited API. See _native.pyi. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

#include "crc32c.h"
#include "scanner.h"
#include "varints.h"

#define CAPSULE "guarded_bert.scanner"

/* Python 3.7's limited API has no Py_buffer. The view that this returns keeps the bytearray from
   being resized while the GIL is released. */
static PyObject *pin(PyObject *buffer, Py_ssize_t start, Py_ssize_t end, const uint8_t **data) {
  if (start < 0 || start > end || end > PyByteArray_Size(buffer)) {
    PyErr_SetString(PyExc_ValueError, "the range is outside the buffer");
    return NULL;
  }
  *data = (const uint8_t *)PyByteArray_AsString(buffer) + start;
  return PyMemoryView_FromObject(buffer);
}

static void free_scanner(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, CAPSULE)); }

static PyObject *new_scanner(PyObject *module, PyObject *unused) {
  Scanner *scanner = malloc(sizeof *scanner);
  if (!scanner) return PyErr_NoMemory();
  scanner_reset(scanner);
  PyObject *capsule = PyCapsule_New(scanner, CAPSULE, free_scanner);
  if (!capsule) free(scanner);
  return capsule;
}

static PyObject *feed(PyObject *module, PyObject *args) {
  PyObject *capsule, *buffer, *view;
  Py_ssize_t start, end;
  long long offset, stop;
  const uint8_t *data;
  size_t used;
  if (!PyArg_ParseTuple(args, "OYnnLL", &capsule, &buffer, &start, &end, &offset, &stop)) {
    return NULL;
  }
  Scanner *scanner = PyCapsule_GetPointer(capsule, CAPSULE);
  if (!scanner || !(view = pin(buffer, start, end, &data))) return NULL;
  Py_BEGIN_ALLOW_THREADS
  used = scanner_feed(scanner, data, (size_t)(end - start), offset, stop);
  Py_END_ALLOW_THREADS
  Py_DECREF(view);
  return PyLong_FromSize_t(used);
}

/* Steals `item`, which is NULL if building it failed. */
static int append(PyObject *list, PyObject *item) {
  const int appended = item && PyList_Append(list, item) == 0;
  Py_XDECREF(item);
  return appended;
}

#define PLACE(place) (long long)(place).record, (long long)(place).offset

static PyObject *describe(const Feature *feature) {
  const Range *range = &feature->range;
  PyObject *shapes = PyList_New(0), *ranges = PyList_New(0), *result = NULL;
  int ok = shapes && ranges;
  for (const Shape *at = feature->shapes; ok && at < feature->shapes + feature->shape_count; at++) {
    ok = append(shapes, Py_BuildValue("iLLLL", at->kind, (long long)at->length,
                                      (long long)at->count, PLACE(at->first)));
  }
  if (ok && range->int_low <= range->int_high) {
    ok = append(ranges, Py_BuildValue("i(LLL)(LLL)", KIND_INT64, (long long)range->int_low,
                                      PLACE(feature->int_low_at), (long long)range->int_high,
                                      PLACE(feature->int_high_at)));
  }
  if (ok && range->float_low <= range->float_high) {
    ok = append(ranges, Py_BuildValue("i(dLL)(dLL)", KIND_FLOAT, (double)range->float_low,
                                      PLACE(feature->float_low_at), (double)range->float_high,
                                      PLACE(feature->float_high_at)));
  }
  if (ok) {
    PyObject *nan = range->has_nan ? Py_BuildValue("LL", PLACE(feature->nan_at)) : PyTuple_New(0);
    result = Py_BuildValue("y#OON", (const char *)feature->name, (Py_ssize_t)feature->name_size,
                           shapes, ranges, nan);
  }
  Py_XDECREF(shapes);
  Py_XDECREF(ranges);
  return result;
}

static PyObject *drain(PyObject *module, PyObject *capsule) {
  Scanner *scanner = PyCapsule_GetPointer(capsule, CAPSULE);
  PyObject *features = scanner ? PyList_New(0) : NULL;
  if (!features) return NULL;
  for (int index = 0; index < scanner->feature_count; index++) {
    if (!append(features, describe(&scanner->features[index]))) {
      Py_DECREF(features);
      return NULL;
    }
  }
  PyObject *result = Py_BuildValue("LKN", (long long)scanner->records,
                                   (unsigned long long)scanner->checksum, features);
  scanner_reset(scanner);
  return result;
}

/* Adding one to an exponent of all ones carries into the sign bit, in every lane of the word. */
static int all_finite(const uint8_t *data, size_t size, uint64_t exponents) {
  const uint64_t lowest_bits = exponents & ~(exponents << 1);
  uint64_t sums = 0, rest = 0;
  for (; size >= 8; size -= 8, data += 8) sums |= (load64(data) & exponents) + lowest_bits;
  memcpy(&rest, data, size);
  sums |= (rest & exponents) + lowest_bits;
  return !(sums & (exponents << 1) & ~exponents);
}

static PyObject *digest(PyObject *module, PyObject *args) {
  PyObject *buffer, *view;
  Py_ssize_t size;
  unsigned int crc;
  unsigned long long exponents;
  const uint8_t *data;
  int finite;
  if (!PyArg_ParseTuple(args, "YnIK", &buffer, &size, &crc, &exponents)) return NULL;
  if (!(view = pin(buffer, 0, size, &data))) return NULL;
  Py_BEGIN_ALLOW_THREADS
  crc = crc32c_extend(crc, data, (size_t)size);
  finite = !exponents || all_finite(data, (size_t)size, exponents);
  Py_END_ALLOW_THREADS
  Py_DECREF(view);
  return Py_BuildValue("IN", crc, PyBool_FromLong(finite));
}

static PyObject *crc32c(PyObject *module, PyObject *args) {
  const char *data;
  Py_ssize_t size;
  unsigned int crc;
  if (!PyArg_ParseTuple(args, "Iy#", &crc, &data, &size)) return NULL;
  return PyLong_FromUnsignedLong(crc32c_extend(crc, (const uint8_t *)data, (size_t)size));
}

static PyObject *unpack_varints(PyObject *module, PyObject *packed) {
  char *data;
  Py_ssize_t size;
  if (PyBytes_AsStringAndSize(packed, &data, &size) < 0) return NULL;
  const uint8_t *at = (const uint8_t *)data, *end = at + size;
  PyObject *values = PyList_New(0);
  while (values && at < end) {
    uint64_t bits;
    if (!(at = varint_read(at, end, &bits))) {
      Py_DECREF(values);
      Py_RETURN_NONE;
    }
    if (!append(values, PyLong_FromLongLong((long long)bits))) Py_CLEAR(values);
  }
  return values;
}

static PyMethodDef methods[] = {
    {"new_scanner", new_scanner, METH_NOARGS, NULL},
    {"feed", feed, METH_VARARGS, NULL},
    {"drain", drain, METH_O, NULL},
    {"digest", digest, METH_VARARGS, NULL},
    {"crc32c", crc32c, METH_VARARGS, NULL},
    {"unpack_varints", unpack_varints, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods};

PyMODINIT_FUNC PyInit__native(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "CRC", crc32c_select(1)) < 0) Py_CLEAR(module);
  return module;
}

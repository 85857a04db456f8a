/* Numbers and times as the server writes them, whatever the process's locale. */
#ifndef PQBI_CODEC_NUMBER_H
#define PQBI_CODEC_NUMBER_H

#include "pqbatch.h"

enum { PQBI_INT_TEXT = 20, PQBI_FLOAT_TEXT = 40 }; /* the most bytes that each needs */
enum { PQBI_MOST_SCALE = 18 };

/* Each returns the length, and may write no terminator. */
size_t pqbi_write_int(char *out, int64_t value);
/* units / 10^scale, with that many decimals. */
size_t pqbi_write_decimal(char *out, int64_t units, size_t scale);
/* No more digits than it takes to read back as the same double. */
size_t pqbi_write_float(char *out, double value);

/* From its 16 bytes, in the usual layout. It needs no more room than a float. */
size_t pqbi_write_uuid(char *out, const unsigned char *bytes);

/* The number times 10^scale. PQB_OK, or PQB_E_RANGE if that is not a whole number that fits. */
int pqbi_read_decimal(const char *text, size_t scale, int64_t *out);
/* PQB_OK, PQB_E_RANGE or PQB_E_MEMORY. */
int pqbi_read_float(const char *text, bool single, double *out);

/* ---- timestamp.c: microseconds since 1970, whose extremes are infinite ---- */

/* In a form that every DateStyle reads alike. Returns the length, which is at most 34. */
size_t pqbi_write_timestamp(char *out, int64_t micros);

/* Each takes a date, timestamp or timestamptz. PQB_OK, PQB_E_RANGE or PQB_E_AMBIGUOUS. */
int pqbi_read_timestamp(const char *text, Oid type, int64_t *out);
int pqbi_read_binary_timestamp(const char *bytes, size_t length, int64_t *out);

#endif

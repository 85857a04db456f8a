/* Numbers as the server writes them, whatever the process's locale. */
#ifndef PQBI_CODEC_NUMBER_H
#define PQBI_CODEC_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PQBI_INT_TEXT = 20, PQBI_FLOAT_TEXT = 40 }; /* the most bytes that each needs */
enum { PQBI_MOST_SCALE = 18 };

/* Each returns the length, and writes no terminator. */
size_t pqbi_write_int(char *out, int64_t value);
/* units / 10^scale, with that many decimals. */
size_t pqbi_write_decimal(char *out, int64_t units, size_t scale);
/* No more digits than it takes to read back as the same double. */
size_t pqbi_write_float(char *out, double value);

/* PQB_OK, PQB_E_RANGE if it is not a whole number that fits, or PQB_E_MEMORY. */
int pqbi_read_int(const char *text, int64_t *out);
/* The same, of the number times 10^scale. */
int pqbi_read_decimal(const char *text, size_t scale, int64_t *out);
int pqbi_read_float(const char *text, bool single, double *out);

#endif

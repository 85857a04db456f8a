/* Timestamps in the server's text, and as microseconds since 1970. The extremes are infinite. */
#ifndef PQBI_CODEC_TIMESTAMP_H
#define PQBI_CODEC_TIMESTAMP_H

#include "pqbatch.h"

/* In a form that every DateStyle reads alike. Returns the length, which is at most 34. */
size_t pqbi_write_timestamp(char *out, int64_t micros);

/* Each takes a date, timestamp or timestamptz. PQB_OK, PQB_E_RANGE or PQB_E_AMBIGUOUS. */
int pqbi_read_timestamp(const char *text, Oid type, int64_t *out);
int pqbi_read_binary_timestamp(const char *bytes, size_t length, int64_t *out);

#endif

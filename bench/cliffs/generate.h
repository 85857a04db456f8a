/* A random table, and a random statement on it. The same seed always gives the same. */
#ifndef CLIFFS_GENERATE_H
#define CLIFFS_GENERATE_H

#include <stdbool.h>
#include <stdint.h>

enum { TEXT_SIZE = 2000 };

typedef struct {
    char schema[TEXT_SIZE]; /* creates and fills the table t, and any that go with it */
    char growth[TEXT_SIZE]; /* changes it once the statement is in use */
    char sql[TEXT_SIZE];
    char values[TEXT_SIZE]; /* a select list that makes up one statement's values */
    int run_length;
    unsigned flags;
    bool sets_role; /* before each batch */
} specimen;

specimen generate(uint64_t seed);

#endif

/* What the parts of the fuzzer's target share. */
#ifndef FUZZ_H
#define FUZZ_H

#include "sql/scan.h"

#define REQUIRE(condition) require(condition, #condition)

void require(bool holds, const char *rule);

void check_pattern(const char *sql, pqbi_dialect dialect);

#endif

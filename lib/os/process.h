/* Tells a forked child from its parent. */
#ifndef PQBI_OS_PROCESS_H
#define PQBI_OS_PROCESS_H

#include <stdint.h>

int64_t pqbi_process_id(void);

#endif

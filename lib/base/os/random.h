/* Random bits for names and pauses, not for secrets. */
#ifndef PQBI_OS_RANDOM_H
#define PQBI_OS_RANDOM_H

#include <stdint.h>

/* Never fails. */
uint64_t pqbi_random(void);

#endif

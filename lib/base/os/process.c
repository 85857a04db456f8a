#include "config.h"

#include "base/os/process.h"

#include <unistd.h>

int64_t pqbi_process_id(void)
{
    return getpid();
}

#include "config.h"

#include "base/os/process.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

static void *library_at(const void *address, int flags)
{
    Dl_info found;
    return dladdr(address, &found) != 0 ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | flags)
                                        : NULL;
}

pqbi_callable pqbi_function_beside(const void *address, const char *name)
{
    void *const library = library_at(address, 0);
    if (library == NULL)
        return NULL;

    const void *const symbol = dlsym(library, name);
    pqbi_callable function = NULL;
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    dlclose(library);
    return function;
}

#ifndef __ELF__
__attribute__((constructor)) static void stay_loaded(void)
{
    static const char here = 0;
    (void)library_at(&here, RTLD_NODELETE);
}
#endif

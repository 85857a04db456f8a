#include "config.h"

#include "base/os/process.h"
#include "base/os/system.h"

static HMODULE library_at(const void *address, DWORD flags)
{
    HMODULE library = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, address, &library);
    return library;
}

pqbi_callable pqbi_function_beside(const void *address, const char *name)
{
    const HMODULE library = library_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    return library != NULL ? (pqbi_callable)GetProcAddress(library, name) : NULL;
}

__attribute__((constructor)) static void stay_loaded(void)
{
    static const WCHAR here = 0;
    (void)library_at(&here, GET_MODULE_HANDLE_EX_FLAG_PIN);
}

#include "config.h"

#include "os/locale.h"

bool pqbi_locale_enter_c(pqbi_locale *former)
{
    former->plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (former->plain == (locale_t)0)
        return false;
    former->callers = uselocale(former->plain);
    return true;
}

void pqbi_locale_leave_c(const pqbi_locale *former)
{
    uselocale(former->callers);
    freelocale(former->plain);
}

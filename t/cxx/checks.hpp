/* The harness, as C++ sees it. */
#ifndef CHECKS_HPP
#define CHECKS_HPP

#include <pqbatch.hpp>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): a keyword of C's */
#define _Noreturn __attribute__((noreturn))
extern "C" {
#include "interpose.h"
#include "support.h"
#include "system.h"
}
#undef _Noreturn

#define CHECK_CODE(verdict, expected) CHECK_INT((verdict).code(), expected)
#define RUN(runner, batch) ((runner).try_run(batch) ? (void)0 : FAIL("%s", (batch).error_message()))

#ifdef __cpp_exceptions
/** The exception that call must throw. */
template <typename Exception = pqb::error, typename Call> Exception thrown_by(Call call)
{
    try {
        call();
    } catch (const Exception &caught) {
        return caught;
    }
    FAIL("nothing was thrown");
}
#endif

#endif

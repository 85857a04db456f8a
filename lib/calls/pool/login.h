/* Has libpq connect with no blocking, with the pool's defaults, and tells why it could not. */
#ifndef PQBI_POOL_LOGIN_H
#define PQBI_POOL_LOGIN_H

#include "base/util/buffer.h"

#include <libpq-fe.h>
#include <stdint.h>

typedef enum {
    PQBI_GOES_ON,
    PQBI_IS_OPEN,
    PQBI_HAS_FAILED,
    PQBI_IS_REFUSED /* it has failed, for a reason that waiting cannot cure */
} pqbi_opening_state;

enum { PQBI_HOST, PQBI_HOSTADDR, PQBI_PORT, PQBI_HOST_LISTS };

typedef struct pqbi_login {
    pqbi_buffer lists[PQBI_HOST_LISTS]; /* the values of those keywords, or else the conninfo's */
    int timeout_ms;                     /* connect_timeout, or a default if there is none */
    bool wants_standby;                 /* by target_session_attrs */
    bool has_own_user_timeout;          /* the pool's default, since the user has set none */
    short events;                       /* that it waits for */
    bool is_ready;                      /* one of them has come */
    int64_t give_up_at;
} pqbi_login;

/* As PQconnectStart. A password that is not empty overrules any other. */
pqbi_opening_state pqbi_login_start(pqbi_login *login, PGconn **pg, const char *conninfo,
                                    const char *password);
/* As PQconnectPoll. */
pqbi_opening_state pqbi_login_poll(pqbi_login *login, PGconn *pg);
/* Has the next start leave out the address that pg waits for. False if there is no other. */
bool pqbi_login_skip_address(pqbi_login *login, PGconn *pg);
/* The next start has all addresses again. */
void pqbi_login_end(pqbi_login *login);

/* Whether an error with this SQLSTATE would be the same after any wait. */
bool pqbi_is_lasting_error(const char *sqlstate);
/* Overwrites a secret, in a way that the compiler cannot leave out. */
void pqbi_wipe(char *secret, size_t size);

#endif

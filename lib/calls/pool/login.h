/* Has libpq connect with no blocking, with the pool's defaults, and tells why it could not. */
#ifndef PQBI_POOL_LOGIN_H
#define PQBI_POOL_LOGIN_H

#include "calls/pool/hosts.h"

typedef struct pqbi_login {
    pqbi_hosts hosts;
    int timeout_ms;            /* connect_timeout, or a default if there is none */
    bool wants_standby;        /* by target_session_attrs */
    bool has_own_user_timeout; /* the pool's default, since the user has set none */
    bool is_refused;           /* it has failed, for a reason that waiting cannot cure */
} pqbi_login;

/* As PQconnectStart. A password that is not empty overrules any other. */
PGconn *pqbi_login_start(pqbi_login *login, const char *conninfo, const char *password);
/* As PQconnectPoll. */
PostgresPollingStatusType pqbi_login_poll(pqbi_login *login, PGconn *pg);
/* Has the next start leave out the address that pg waits for. False if there is no other. */
bool pqbi_login_skip_address(pqbi_login *login, PGconn *pg);

/* Whether an error with this SQLSTATE would be the same after any wait. */
bool pqbi_is_lasting_error(const char *sqlstate);
/* Overwrites a secret, in a way that the compiler cannot leave out. */
void pqbi_wipe(char *secret, size_t size);

#endif

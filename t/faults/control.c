#include "control.h"

void server_start(const char *server)
{
    server_shell(server, "pg_ctl -s -w -l server.log start");
}

void server_stop(const char *server, const char *mode)
{
    server_shell(server, test_format("pg_ctl -s -w -m %s stop", mode));
}

void reconnect(PGconn *pg)
{
    for (PQreset(pg); PQstatus(pg) != CONNECTION_OK; PQreset(pg))
        test_sleep_ms(10);
}

void server_clone(bool as_standby)
{
    server_stop(OTHER_SERVER, "immediate");
    server_shell(OTHER_SERVER,
                 test_format("cp data/postgresql.conf .; rm -r data;"
                             "pg_basebackup -d '%s' -D data --no-sync --checkpoint=fast %s;"
                             "cp postgresql.conf data",
                             test_dsn("unix"), as_standby ? "--write-recovery-conf" : ""));
    server_start(OTHER_SERVER);
}

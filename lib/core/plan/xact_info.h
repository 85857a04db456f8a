/*
 * What a transaction notes about itself and its server just before
 * it commits, so that pqb_settle can judge a later answer about its id.
 *
 * It is one row in text format. Every name is qualified, no operator is used,
 * and times are seconds since 1970, so no setting of the session changes it.
 */
#ifndef PQBI_PLAN_XACT_INFO_H
#define PQBI_PLAN_XACT_INFO_H

enum pqbi_xact_column {
    PQBI_XACT_SYSTEM,      /* the cluster's identifier, which its copies share */
    PQBI_XACT_PORT,        /* tells a server from a copy that runs beside it */
    PQBI_XACT_STARTED,     /* when the postmaster started; a backend's crash keeps it */
    PQBI_XACT_STATS_RESET, /* changes with every crash, and with no clean restart */
    PQBI_XACT_WAL_FILE,    /* begins with the timeline; NULL on a standby */
    PQBI_XACT_FLUSHED,     /* no crash loses the log before this; NULL on a standby */
    PQBI_XACT_SERVER_COLUMNS,
    PQBI_XACT_TIME = PQBI_XACT_SERVER_COLUMNS,
    PQBI_XACT_XID,   /* of the top transaction; NULL on a standby */
    PQBI_XACT_CITUS, /* its version, or NULL */
    PQBI_XACT_COLUMNS
};

#define PQBI_ON_PRIMARY(value) "CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN " value " END"

/* clang-format off */
#define PQBI_XACT_SERVER_SQL \
    "SELECT (pg_catalog.pg_control_system()).system_identifier, " \
    "pg_catalog.current_setting('port'), " \
    "EXTRACT(epoch FROM pg_catalog.pg_postmaster_start_time()), " \
    "EXTRACT(epoch FROM (pg_catalog.pg_stat_get_archiver()).stats_reset), " \
    PQBI_ON_PRIMARY("pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_insert_lsn())") ", " \
    PQBI_ON_PRIMARY("pg_catalog.pg_current_wal_flush_lsn()")

/* An id is taken even if nothing was written yet: the commit itself may write, as NOTIFY does. */
#define PQBI_XACT_SQL \
    PQBI_XACT_SERVER_SQL ", EXTRACT(epoch FROM pg_catalog.clock_timestamp()), " \
    PQBI_ON_PRIMARY("pg_catalog.pg_current_xact_id()") \
    ", pg_catalog.current_setting('citus.version', true)"
/* clang-format on */

#endif

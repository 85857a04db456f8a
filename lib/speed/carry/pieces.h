/*
 * Pieces of the SQL of carrying. It is read under the caller's search_path, so each name is
 * qualified.
 */
#ifndef PQBI_CARRY_PIECES_H
#define PQBI_CARRY_PIECES_H

/* SQL has no RAISE, but the error for a setting that does not exist quotes its name. */
#define PQBI_RAISE(message) "pg_catalog.current_setting('pqbatch: " message "')"

/* It locks nothing in the queries that end with it, but a load balancer takes them for writes. */
#define PQBI_STAY_ON_PRIMARY " FOR UPDATE"

#define PQBI_HOLDS(slot, token)                                                                    \
    "pg_catalog.starts_with(pg_catalog.current_setting(" slot ", true), " token ")"

/* A slot that this use has not written stands for no rows. 17 is the place after the token. */
#define PQBI_COUNT_IN(slot, token)                                                                 \
    "CASE WHEN " PQBI_HOLDS(slot, token) " THEN pg_catalog.int8in(pg_catalog.textout("             \
                                         "pg_catalog.substr(pg_catalog.current_setting(" slot      \
                                         "), 17))) ELSE 0 END"

#endif

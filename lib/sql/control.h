/* The grammar of transaction control. */
#ifndef PQBI_SQL_CONTROL_H
#define PQBI_SQL_CONTROL_H

#include "sql/classify.h"
#include "sql/reader.h"

typedef struct pqbi_control {
    pqbi_sql_class what;
    pqbi_token savepoint; /* of kind PQBI_TOKEN_END if the statement names none */
} pqbi_control;

/* False unless the reader stands at the start of well-formed transaction control. */
bool pqbi_read_control(pqbi_reader reader, pqbi_control *control);

#endif

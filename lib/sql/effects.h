/* What comes from within a statement: the settings, functions and literals that it names. Pure. */
#ifndef PQBI_SQL_EFFECTS_H
#define PQBI_SQL_EFFECTS_H

#include "sql/classify.h"

/* effects.c */
/* The class of a plain statement with these tokens. If it may write, it is taken to query too. */
pqbi_sql_class pqbi_read_effects(pqbi_reader reader);
/* Whether the first word stands anywhere from here on, with the second after it unless that is
 * NULL. */
bool pqbi_has_words(pqbi_reader reader, const char *first, const char *second);

/* settings.c */
/* The reader stands just after the verb, which is SET or RESET. */
pqbi_sql_class pqbi_classify_setting(pqbi_token verb, pqbi_reader reader);
/* The reader stands just after set_config. */
unsigned pqbi_set_config_traits(pqbi_reader reader);
bool pqbi_sets_config_locally(pqbi_reader reader);

#endif

#include "sql/scan.h"

/* In each list, every word has a space on both sides. */
static const char values[] =
    " true false null user current_user session_user system_user current_role current_schema"
    " current_catalog current_date current_time current_timestamp localtime localtimestamp ";

static const char reserved[] =
    " in and or as from where select any not on all array asc case cast cross default desc distinct"
    " do else end except fetch for group having ilike inner intersect into is join lateral like"
    " limit natural offset only order outer returning some table then to union using when with ";

static const char other_syntax[] =
    " values coalesce nullif greatest least exists between by conflict filter insert materialized"
    " operator over row set zone"
    " bit char character decimal interval numeric time timestamp varchar varying ";

/*
 * Only the commonest: a user's function of the same name, for other types, would be taken for the
 * built-in one.
 */
static const char reading_functions[] =
    " count sum min max avg lower upper now"
    " array_agg bool_and bool_or cube dense_rank grouping json_agg jsonb_agg lag lead rank rollup"
    " row_number sets string_agg abs ceil floor mod round"
    " concat concat_ws decode encode format left length md5 octet_length overlay position repeat"
    " replace right split_part substr substring to_char trim"
    " date_part date_trunc extract make_interval timestamptz to_timestamp"
    " array_append array_length array_remove cardinality generate_series unnest"
    " json_build_object jsonb_build_object jsonb_set row_to_json to_json to_jsonb"
    " plainto_tsquery to_tsquery to_tsvector ";

static const char other_functions[] =
    " clock_timestamp gen_random_uuid nextval random"
    " current_setting currval pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_notify pg_sleep"
    " pg_try_advisory_xact_lock set_config statement_timestamp ";

pqbi_word_kind pqbi_word_kind_of(pqbi_token word)
{
    static const char *const lists[] = {[PQBI_WORD_VALUE] = values,
                                        [PQBI_WORD_RESERVED] = reserved,
                                        [PQBI_WORD_SYNTAX] = other_syntax,
                                        [PQBI_WORD_READS] = reading_functions,
                                        [PQBI_WORD_BUILT_IN] = other_functions};
    char key[PQBI_NAME_SIZE] = " ";
    pqbi_word_kind kind = PQBI_WORD_VALUE;

    if (word.kind != PQBI_TOKEN_WORD || word.length + sizeof "  " > sizeof key)
        return PQBI_WORD_UNKNOWN;
    for (size_t i = 0; i < word.length; i++)
        key[1 + i] = pqbi_fold(word.text[i]);
    key[1 + word.length] = ' ';
    while (kind < PQBI_WORD_UNKNOWN && strstr(lists[kind], key) == NULL)
        kind++;
    return kind;
}

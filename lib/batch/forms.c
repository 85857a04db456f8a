/* Keeps each distinct SQL text and list of types once for a batch. */
#include "batch/batch.h"

#include <stdlib.h>

/* An add has no connection to ask. The seal classifies again if the real dialect differs. */
static const pqbi_dialect usual_dialect = {0, true};

uint64_t pqbi_form_hash(const char *sql, size_t sql_length, const Oid *types, size_t count)
{
    uint64_t hash = pqbi_mix_hash(sql_length, count);
    uint64_t word = 0;
    size_t at = 0;

    for (; sql_length - at >= sizeof word; at += sizeof word) {
        memcpy(&word, sql + at, sizeof word);
        hash = pqbi_mix_hash(hash, word);
    }
    word = 0;
    memcpy(&word, sql + at, sql_length - at);
    hash = pqbi_mix_hash(hash, word);

    for (size_t n = 0; types != NULL && n < count; n++)
        if (types[n] != 0)
            hash = pqbi_mix_hash(hash, (uint64_t)n << 32 | types[n]);
    return hash;
}

bool pqbi_same_types(const pqbi_form *a, const pqbi_form *b)
{
    return a->value_count == b->value_count && a->result_format == b->result_format &&
           (a->value_count == 0 || memcmp(a->types, b->types, a->value_count * sizeof(Oid)) == 0);
}

static inline bool same_form(const pqbi_form *a, const pqbi_form *b)
{
    return a->sql_length == b->sql_length && pqbi_same_types(a, b) &&
           memcmp(a->sql, b->sql, a->sql_length) == 0;
}

/* The bucket that holds this form, or the empty one where it belongs. */
static uint32_t *bucket_for(const pqbi_forms *forms, const pqbi_form *form)
{
    const size_t mask = forms->bucket_count - 1;
    for (size_t at = form->hash & mask;; at = (at + 1) & mask) {
        uint32_t *const bucket = &forms->buckets[at];
        if (*bucket == 0)
            return bucket;
        const pqbi_form *const held = &forms->items[*bucket - 1];
        if (held->hash == form->hash && same_form(held, form))
            return bucket;
    }
}

static bool make_room(pqbi_forms *forms)
{
    if (forms->count >= UINT32_MAX / 4 ||
        !PQBI_GROW(forms->items, forms->capacity, forms->count + 1))
        return false;
    if (forms->count < forms->bucket_count / 2)
        return true;

    const size_t bucket_count = forms->bucket_count > 0 ? forms->bucket_count * 2 : 16;
    uint32_t *const buckets = calloc(bucket_count, sizeof *buckets);
    if (buckets == NULL)
        return false;
    free(forms->buckets);
    forms->buckets = buckets;
    forms->bucket_count = bucket_count;
    for (size_t n = 0; n < forms->count; n++)
        *bucket_for(forms, &forms->items[n]) = (uint32_t)n + 1;
    return true;
}

static bool scan_form(pqbi_forms *forms, pqbi_form *form, bool classifies)
{
    forms->has_dead_texts |= forms->count < forms->kept;
    forms->kept = 0;
    form->sql = pqbi_arena_copy(&forms->texts, form->sql, form->sql_length + 1);
    form->types = pqbi_arena_copy(&forms->texts, form->types, form->value_count * sizeof(Oid));
    if (form->sql == NULL || form->types == NULL) {
        forms->has_dead_texts = true;
        return false;
    }
    if (classifies)
        form->what = pqbi_classify(form->sql, forms->dialect);
    return true;
}

/* Out of line, so that a statement like its neighbour does not pay for its registers. */
__attribute__((noinline)) static bool find_or_add(pqbi_forms *forms, const pqbi_form *wanted,
                                                  bool classifies, uint32_t *index)
{
    if (!make_room(forms))
        return false;

    pqbi_form *const next = &forms->items[forms->count];
    const bool was_kept = forms->count < forms->kept && same_form(next, wanted);
    pqbi_form form = was_kept ? *next : *wanted;
    if (!was_kept)
        form.hash = pqbi_form_hash(form.sql, form.sql_length, form.types, form.value_count);
    uint32_t *const bucket = bucket_for(forms, &form);
    if (*bucket == 0) {
        if (!was_kept && !scan_form(forms, &form, classifies))
            return false;
        form.uses = form.first_use = 0;
        *next = form;
        *bucket = (uint32_t)++forms->count;
    }
    *index = *bucket - 1;
    return true;
}

bool pqbi_forms_intern(pqbi_forms *forms, uint32_t likely, const pqbi_form *wanted, bool classifies,
                       uint32_t *index)
{
    if (likely >= forms->count || !same_form(&forms->items[likely], wanted))
        return find_or_add(forms, wanted, classifies, index);
    *index = likely;
    return true;
}

static bool are_alike(pqbi_dialect a, pqbi_dialect b)
{
    return a.standard_strings == b.standard_strings &&
           (a.encoding == b.encoding || (!pqbi_characters_can_end_in_ascii(a.encoding) &&
                                         !pqbi_characters_can_end_in_ascii(b.encoding)));
}

void pqbi_forms_empty(pqbi_forms *forms)
{
    if (forms->has_dead_texts) {
        pqbi_arena_reset(&forms->texts);
        forms->has_dead_texts = false;
        forms->kept = 0;
    } else if (forms->kept < forms->count) {
        forms->kept = forms->count;
    }
    /* Last in, first out, so that each can still be found: the index may be far larger. */
    while (forms->count > 0)
        *bucket_for(forms, &forms->items[--forms->count]) = 0;
    forms->dialect = usual_dialect;
}

void pqbi_forms_free(pqbi_forms *forms)
{
    free(forms->items);
    free(forms->buckets);
    pqbi_arena_free(&forms->texts);
}

/* SJIS, BIG5 and the like are the encodings that a server cannot have. */
bool pqbi_characters_can_end_in_ascii(int encoding)
{
    return encoding >= 0 && !pg_valid_server_encoding_id(encoding);
}

bool pqbi_form_depends_on_dialect(const pqbi_form *form)
{
    return strchr(form->sql, '\\') != NULL || !pqbi_is_all_ascii(form->sql, form->sql_length);
}

bool pqbi_forms_classify(pqbi_forms *forms, pqbi_dialect dialect)
{
    const bool alike = are_alike(dialect, forms->dialect);
    /* Only the forms in use are read again, so the kept ones would be out of date. */
    if (!alike) {
        forms->has_dead_texts = true;
        forms->kept = 0;
    }
    forms->dialect = dialect;
    for (size_t n = 0; !alike && n < forms->count; n++)
        if (pqbi_form_depends_on_dialect(&forms->items[n]))
            forms->items[n].what = pqbi_classify(forms->items[n].sql, dialect);
    return !alike;
}

const char *pqbi_copy_problem(const pqbi_form *form, pqbi_sql_kind wanted, pqbi_dialect dialect)
{
    if (wanted == PQBI_SQL_PLAIN)
        return pqbi_is_copy(form) ? "COPY to or from the client cannot be a plain statement; use "
                                    "pqb_add_copy_in or pqb_add_copy_out"
                                  : NULL;
    if (form->what.kind != wanted)
        return wanted == PQBI_SQL_COPY_IN ? "it is not a COPY ... FROM STDIN"
                                          : "it is not a COPY ... TO STDOUT";
    /* A COPY goes as a simple query, in which the server would run whatever follows it. */
    return pqbi_split(pqbi_split(form->sql, dialect).end, dialect).kind == PQB_PIECE_NONE
               ? NULL
               : "another statement follows the COPY";
}

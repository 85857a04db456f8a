/* A connection's candidates, found by form. */
#include "speed/merge/candidate.h"
#include "sql/reader.h"

#include <stdlib.h>

enum { MAX_CANDIDATES = 256 };

pqbi_merger *pqbi_merger_new(void)
{
    return calloc(1, sizeof(pqbi_merger));
}

void pqbi_merger_free(pqbi_merger *merger)
{
    if (merger == NULL)
        return;
    while (merger->candidates != NULL) {
        pqbi_candidate *const candidate = merger->candidates;
        merger->candidates = candidate->next;
        pqbi_candidate_release(candidate);
    }
    pqbi_workspace_free(&merger->workspace);
    free(merger);
}

void pqbi_merger_note_timeout(pqbi_merger *merger, int64_t timeout)
{
    if (merger != NULL)
        merger->timeout = timeout;
}

void pqbi_merger_doubt_timeout(pqbi_merger *merger)
{
    if (merger != NULL)
        merger->knows_timeout = false;
}

int64_t pqbi_merger_timeout(const pqbi_merger *merger)
{
    return merger != NULL ? merger->timeout : 0;
}

void pqbi_merger_forget(pqbi_merger *merger)
{
    pqbi_merger_doubt_timeout(merger);
    for (pqbi_candidate *candidate = merger == NULL ? NULL : merger->candidates; candidate != NULL;
         candidate = candidate->next)
        pqbi_candidate_forget(candidate);
}

bool pqbi_guard_sees_change(const char *sql, pqbi_dialect dialect)
{
    pqbi_reader reader = pqbi_reader_start(sql, dialect);

    /* A query changes a meaning by set_config, or by INTO. */
    if (pqbi_reader_take(&reader, "set") || pqbi_reader_take(&reader, "reset") ||
        pqbi_reader_take(&reader, "select"))
        return true;
    if (pqbi_reader_take(&reader, "discard"))
        return !pqbi_reader_take(&reader, "all");
    if (!pqbi_reader_take(&reader, "create") && !pqbi_reader_take(&reader, "drop"))
        return false;
    (void)(pqbi_reader_take(&reader, "local") || pqbi_reader_take(&reader, "global"));
    (void)(pqbi_reader_take(&reader, "temp") || pqbi_reader_take(&reader, "temporary"));
    return pqbi_reader_take(&reader, "table");
}

void pqbi_merger_doubt(pqbi_merger *merger)
{
    pqbi_merger_doubt_timeout(merger);
    for (pqbi_candidate *candidate = merger == NULL ? NULL : merger->candidates; candidate != NULL;
         candidate = candidate->next)
        candidate->is_doubted = true;
}

static bool is_candidate_for(const pqbi_candidate *candidate, const pqbi_form *form,
                             pqbi_dialect dialect)
{
    if (candidate->hash != form->hash || candidate->inquiry.facts.width != form->value_count ||
        candidate->result_format != form->result_format ||
        candidate->dialect.encoding != dialect.encoding ||
        candidate->dialect.standard_strings != dialect.standard_strings)
        return false;
    for (size_t i = 0; i < candidate->inquiry.facts.width; i++)
        if (candidate->inquiry.facts.declared_types[i] != form->types[i])
            return false;
    return strcmp(candidate->inquiry.sql, form->sql) == 0;
}

static pqbi_candidate *unlink_candidate(pqbi_candidate **link)
{
    pqbi_candidate *const candidate = *link;
    *link = candidate->next;
    return candidate;
}

pqbi_candidate *pqbi_merger_candidate(pqbi_merger *merger, const pqbi_form *form,
                                      pqbi_dialect dialect)
{
    pqbi_candidate **link = &merger->candidates;
    pqbi_candidate **oldest_unheld = NULL;
    size_t passed = 0;

    for (; *link != NULL && !is_candidate_for(*link, form, dialect); link = &(*link)->next) {
        passed++;
        if ((*link)->holders == 1)
            oldest_unheld = link;
    }

    pqbi_candidate *const candidate =
        *link != NULL ? unlink_candidate(link) : pqbi_candidate_new(form, dialect);
    if (candidate == NULL)
        return NULL;
    if (passed >= MAX_CANDIDATES && oldest_unheld != NULL)
        pqbi_candidate_release(unlink_candidate(oldest_unheld));
    candidate->next = merger->candidates;
    merger->candidates = candidate;
    return candidate;
}

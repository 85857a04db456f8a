#include "catalog/store.h"

#include "base/os/lock.h"

#include <stdlib.h>
#include <string.h>

/* Room for some hundreds of tables. An answer takes at least 2 kB, which bounds a search too. */
enum { MOST_BYTES = 4 * 1024 * 1024 };

struct pqbi_store {
    pqbi_lock lock;
    uint64_t generation;
    pqbi_answers answers;
    size_t bytes;
};

/* ---- A list of answers ---- */

static pqbi_answer *find(const pqbi_answers *answers, const pqbi_buffer *question)
{
    for (size_t i = 0; i < answers->count; i++) {
        const pqbi_buffer *const asked = &answers->items[i].question;
        if (asked->length == question->length &&
            memcmp(asked->bytes, question->bytes, asked->length) == 0)
            return &answers->items[i];
    }
    return NULL;
}

pqbi_answer *pqbi_answer_to(pqbi_answers *answers, const pqbi_buffer *question)
{
    pqbi_answer *answer = question->failed ? NULL : find(answers, question);

    if (answer != NULL || question->failed ||
        !PQBI_GROW(answers->items, answers->capacity, answers->count + 1))
        return answer;
    answer = &answers->items[answers->count];
    *answer = (pqbi_answer){0};
    pqbi_buffer_append(&answer->question, question->bytes, question->length);
    answers->count += !answer->question.failed;
    return answer->question.failed ? NULL : answer;
}

void pqbi_drop_answers(pqbi_answers *answers, size_t kept)
{
    while (answers->count > kept) {
        pqbi_buffer_free(&answers->items[--answers->count].question);
        PQclear(answers->items[answers->count].result);
    }
    if (kept == 0) {
        free(answers->items);
        *answers = (pqbi_answers){0};
    }
}

/* ---- The store ---- */

pqbi_store *pqbi_store_new(void)
{
    pqbi_store *const store = calloc(1, sizeof *store);

    if (store == NULL || !pqbi_lock_init(&store->lock)) {
        free(store);
        return NULL;
    }
    store->generation = 1;
    return store;
}

void pqbi_store_free(pqbi_store *store)
{
    if (store == NULL)
        return;
    pqbi_drop_answers(&store->answers, 0);
    pqbi_lock_free(&store->lock);
    free(store);
}

static void empty(pqbi_store *store)
{
    pqbi_drop_answers(&store->answers, 0);
    store->bytes = 0;
    store->generation++;
}

void pqbi_store_empty(pqbi_store *store)
{
    if (store != NULL) {
        pqbi_lock_take(&store->lock);
        empty(store);
        pqbi_lock_release(&store->lock);
    }
}

uint64_t pqbi_store_generation(pqbi_store *store)
{
    pqbi_lock_take(&store->lock);
    const uint64_t generation = store->generation;
    pqbi_lock_release(&store->lock);
    return generation;
}

void pqbi_store_recall(pqbi_store *store, uint64_t generation, pqbi_answer *answer)
{
    pqbi_lock_take(&store->lock);
    const pqbi_answer *const kept = find(&store->answers, &answer->question);
    if (kept != NULL && store->generation == generation)
        answer->result = PQcopyResult(kept->result, PG_COPYRES_TUPLES);
    answer->is_recalled = answer->result != NULL;
    pqbi_lock_release(&store->lock);
}

static bool is_same_result(const PGresult *one, const PGresult *other)
{
    if (PQntuples(one) != PQntuples(other) || PQnfields(one) != PQnfields(other))
        return false;
    for (int row = 0; row < PQntuples(one); row++)
        for (int column = 0; column < PQnfields(one); column++)
            if (strcmp(PQgetvalue(one, row, column), PQgetvalue(other, row, column)) != 0)
                return false;
    return true;
}

static bool contradicts(const pqbi_answers *old, const pqbi_answers *answers)
{
    for (size_t i = 0; i < answers->count; i++) {
        const pqbi_answer *const kept = find(old, &answers->items[i].question);
        if (kept != NULL && answers->items[i].result != NULL &&
            !is_same_result(kept->result, answers->items[i].result))
            return true;
    }
    return false;
}

static bool keep(pqbi_store *store, const pqbi_answer *answer)
{
    if (!answer->may_be_kept || answer->result == NULL ||
        find(&store->answers, &answer->question) != NULL)
        return true;

    pqbi_answer *const kept = pqbi_answer_to(&store->answers, &answer->question);
    if (kept == NULL || (kept->result = PQcopyResult(answer->result, PG_COPYRES_TUPLES)) == NULL)
        return false;
    store->bytes += PQresultMemorySize(kept->result) + kept->question.capacity;
    return true;
}

uint64_t pqbi_store_keep(pqbi_store *store, const pqbi_answers *answers)
{
    pqbi_lock_take(&store->lock);
    if (store->bytes > MOST_BYTES || contradicts(&store->answers, answers))
        empty(store);
    for (size_t i = 0; i < answers->count; i++) {
        if (!keep(store, &answers->items[i])) {
            empty(store);
            break;
        }
    }

    const uint64_t generation = store->generation;
    pqbi_lock_release(&store->lock);
    return generation;
}

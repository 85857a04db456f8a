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

pqbi_answer *pqbi_find_answer(const pqbi_answers *answers, const pqbi_question *question)
{
    const pqbi_buffer *const key = &question->key;

    for (size_t i = 0; i < answers->count; i++) {
        const pqbi_question *const asked = &answers->items[i].question;
        if (asked->topic == question->topic && asked->key.length == key->length &&
            (key->length == 0 || memcmp(asked->key.bytes, key->bytes, key->length) == 0))
            return &answers->items[i];
    }
    return NULL;
}

pqbi_answer *pqbi_add_question(pqbi_answers *answers, const pqbi_question *question)
{
    pqbi_buffer key = {0};

    if (!PQBI_GROW(answers->items, answers->capacity, answers->count + 1))
        return NULL;
    pqbi_buffer_append(&key, question->key.bytes, question->key.length);
    if (key.failed)
        return NULL;
    answers->items[answers->count] = (pqbi_answer){.question = *question};
    answers->items[answers->count].question.key = key;
    return &answers->items[answers->count++];
}

void pqbi_answers_free(pqbi_answers *answers)
{
    for (size_t i = 0; i < answers->count; i++) {
        pqbi_buffer_free(&answers->items[i].question.key);
        PQclear(answers->items[i].result);
    }
    free(answers->items);
    pqbi_buffer_free(&answers->context);
    *answers = (pqbi_answers){0};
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
    pqbi_answers_free(&store->answers);
    pqbi_lock_free(&store->lock);
    free(store);
}

static void empty(pqbi_store *store)
{
    pqbi_answers_free(&store->answers);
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

PGresult *pqbi_store_recall(pqbi_store *store, uint64_t generation, pqbi_buffer *context,
                            const pqbi_question *question)
{
    PGresult *copy = NULL;

    pqbi_lock_take(&store->lock);
    const pqbi_answer *const kept =
        store->generation == generation ? pqbi_find_answer(&store->answers, question) : NULL;
    if (kept != NULL && context->length == 0)
        pqbi_buffer_text(context, store->answers.context.bytes);
    if (kept != NULL && !context->failed &&
        strcmp(context->bytes, store->answers.context.bytes) == 0)
        copy = PQcopyResult(kept->result, PG_COPYRES_TUPLES);
    pqbi_lock_release(&store->lock);
    return copy;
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
        const pqbi_answer *const kept = pqbi_find_answer(old, &answers->items[i].question);
        if (kept != NULL && !is_same_result(kept->result, answers->items[i].result))
            return true;
    }
    return old->context.length > 0 && strcmp(old->context.bytes, answers->context.bytes) != 0;
}

static bool keep(pqbi_store *store, const pqbi_answer *answer)
{
    if (!answer->may_be_kept || pqbi_find_answer(&store->answers, &answer->question) != NULL)
        return true;

    pqbi_answer *const kept = pqbi_add_question(&store->answers, &answer->question);
    if (kept == NULL || (kept->result = PQcopyResult(answer->result, PG_COPYRES_TUPLES)) == NULL)
        return false;
    store->bytes += PQresultMemorySize(kept->result) + kept->question.key.capacity;
    return true;
}

uint64_t pqbi_store_keep(pqbi_store *store, const pqbi_answers *answers)
{
    pqbi_lock_take(&store->lock);
    if (store->bytes > MOST_BYTES || contradicts(&store->answers, answers))
        empty(store);
    if (store->answers.context.length == 0)
        pqbi_buffer_text(&store->answers.context, answers->context.bytes);

    bool is_whole = !store->answers.context.failed;
    for (size_t i = 0; is_whole && i < answers->count; i++)
        is_whole = keep(store, &answers->items[i]);
    if (!is_whole)
        empty(store);

    const uint64_t generation = store->generation;
    pqbi_lock_release(&store->lock);
    return generation;
}
